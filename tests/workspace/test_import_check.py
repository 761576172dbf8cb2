import venv
from pathlib import Path

import pytest

from tests.workspace.repositories import snapshot

FINDER = """
    import importlib.util, sys

    class Finder:
        def find_spec(name, path=None, target=None):
            return importlib.util.spec_from_file_location(name, SOURCE) if name == "mapped" else None

    sys.meta_path.append(Finder)
"""


def test_with_an_editable_install_a_patch_that_breaks_the_copy_is_never_green(project):
    """Both kinds of editable install: a path in a .pth file, and a finder. The environment lies in the checkout."""
    venv.create(project / ".venv", symlinks=True)
    [packages] = (project / ".venv").glob("lib/*/site-packages")
    project.write(
        packages / "editable.pth",
        "\n".join([str(project / "src"), str(Path(pytest.__file__).parent.parent), "import finder"]),
    )
    project.write(packages / "finder.py", FINDER.replace("SOURCE", repr(str(project / "lib/mapped.py"))))
    project.write(packages / "dependency.py", "")
    project.write(".gitignore", ".venv")
    project.write("src/app.py", "WORKS = True")
    project.write("src/plugin.py", "WORKS = True")
    project.write("lib/mapped.py", "WORKS = True")
    project.write("tests/test_app.py", "import app\ndef test_it(): assert app.WORKS")
    project.write("custom/sitecustomize.py", "print('customized')")
    defaults = f"""
        defaults:
          patches: [{{file: "*/*.py", find: WORKS = True, to: WORKS = False}}]
          env: {{PATH: "{project / ".venv/bin"}:/usr/bin:/bin", PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}}
    """
    project.jobs(
        """
        pytest: {run: [python, -m, pytest, tests]}
        suite: {run: [python, -m, pytest, tests], suite: pytest}
        plugin: {run: [python, -m, pytest, -p, plugin, --version, --version], env: {PYTHONDONTWRITEBYTECODE: 1}}
        removed: {run: rm -r src; python -c "import app"}
        finder: {run: [python, -c, "import mapped; assert mapped.WORKS"]}
        sandbox: {workspace: sandbox, files: [src], run: [python, -c, "import app; assert app.WORKS"]}
        swallowed: {run: python -c "import app" || true}
        assigned: {run: PYTHONPATH=tests python -c "import app; assert app.WORKS"}
        emptied: {run: [env, PYTHONPATH=, python, -c, "import app; assert app.WORKS"]}
        hidden: {run: PYTHONPATH=custom python -c "import app; assert app.WORKS"}
        in-setup: {setup: export PYTHONPATH=tests; python -c "import app" || true, run: "true"}
        copy-first: {run: [python, -c, "import app; assert app.WORKS"], env: {PYTHONPATH: src}}
        innocent: {run: [python, -c, "import dependency"], env: {PYTHONPATH: custom}}
        innocent-assigned: {run: PYTHONPATH=custom python -c "import dependency"}
        """,
        top=defaults,
    )
    before = snapshot(project.root, without=[".venv"])

    run = project.run(expect=1)

    *caught, copy_first, innocent, innocent_assigned = run.result["jobs"]
    for job in caught:
        assert job["outcome"] == "error", job["id"]
        assert job["reason"].startswith(f"it imported {project.root}/"), job["id"]
    assert (copy_first["outcome"], innocent["outcome"]) == ("failed", "passed")
    assert innocent_assigned["outcome"] == "passed"
    assert run.log("main/innocent") == run.log("main/innocent-assigned") == "customized\n"
    assert snapshot(project.root, without=[".venv", ".lanes"]) == before


def test_the_guard_is_not_measured_as_the_projects_code(project):
    project.write("main.py", "import helper")
    project.write("helper.py", "")
    project.jobs("a: {workspace: copy, run: coverage run main.py; coverage report}")

    log = project.run(expect=0).log("main/a")

    assert [line.split()[0] for line in log.splitlines() if ".py" in line] == ["helper.py", "main.py"]
