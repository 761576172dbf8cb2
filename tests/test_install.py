"""The package as users get it: built, and installed away from the checkout."""

import shutil
import sys

import pytest

from tests.support import REPOSITORY


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_lanes_runs_the_quickstart(new_project, source):
    clone, user = new_project("clone"), new_project("user")
    shutil.copytree(REPOSITORY / "lanes", clone / "lanes", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, clone.root)
    if source == "wheel":
        pip(clone, sys.executable, "wheel", "--no-deps", ".")
        [wanted] = clone.root.glob("nox_lanes-*.whl")
    else:
        clone.commit()
        wanted = f"git+{clone.root.as_uri()}"

    venv = user.root.parent / "venv"
    user.lanes("-m", "venv", "--without-pip", venv, program=[sys.executable], expect=0)
    pip(user, venv / "bin/python", "install", "--no-deps", wanted)
    shutil.rmtree(clone / "lanes")
    # The dependencies are lent, to save a minute. A path in a .pth file does not bring along an editable install.
    [packages] = venv.glob("lib/*/site-packages")
    lent = [path for path in sys.path if path.endswith("site-packages")]
    (packages / "lent.pth").write_text("\n".join(lent))

    shutil.copytree(
        REPOSITORY / "examples/quickstart", user.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
    )
    where = user.lanes("-c", "import lanes; print(lanes.__file__)", program=[venv / "bin/python"], expect=0)
    assert where.stdout.startswith(str(packages))
    run = user.run(program=[venv / "bin/lanes"], expect=0)
    assert set(run.outcomes.values()) == {"passed"}
    assert run.result["tests"]["passed"] == 5
    assert "<script" in (run.folder / "report.html").read_text()


def pip(project, python, *args):
    project.lanes("-m", "pip", "--python", python, *args, program=[sys.executable], expect=0)
