import json
import subprocess
import sys
import tarfile
import zipfile

import pytest

from lanes.ci.step_scripts import StepScripts
from lanes.config.load import load
from lanes.pipeline.layout import lay_out
from lanes.secrets.scan_folder import UNSAFE
from tests.support import user_environment


def scripts_for(project, work_dir, top=""):
    project.jobs("rules: {assertions: {path: rules, server: my-server}}", top=top)
    config = load(project.root)
    return StepScripts(config, ".", work_dir), list(lay_out(config).jobs.values())


def test_a_folder_that_may_hold_secrets_is_not_packed(project, tmp_path):
    for name in ("result.json", "jobs/a/token.txt", f"jobs/a/{UNSAFE}", "jobs/ab/output.log"):
        (tmp_path / "a b/run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a b/run" / name).touch()
    script = "\n".join(scripts_for(project, "$PWD/a b")[0].pack("part"))
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "a b/part.tgz") as packed:
        assert {one.name for one in packed if one.isfile()} == {"./result.json", "./jobs/ab/output.log"}


WHEEL = "nox_lanes-1-py3-none-any.whl"
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BUILD_BACKEND = f"""
import shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy("{WHEEL}", folder)
    return "{WHEEL}"
"""


def write_wheel(folder, name, metadata=""):
    folder.mkdir()
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{metadata}")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Return a folder with a virtual environment, and a git repository of a tiny package that stands in for Lanes."""
    folder = tmp_path_factory.mktemp("machine")
    write_wheel(folder / "wheels", "client")
    write_wheel(folder / "tool", "nox_lanes", "Provides-Extra: mcp\nRequires-Dist: client; extra == 'mcp'\n")
    (folder / "tool/pyproject.toml").write_text(BUILD_SYSTEM)
    (folder / "tool/backend.py").write_text(BUILD_BACKEND)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git tag v1"
    subprocess.run(commit, shell=True, cwd=folder / "tool", env=user_environment(), check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    return folder


@pytest.mark.parametrize(
    ("source", "from_variable"),
    [
        ("./tool", False),
        ("./tool[mcp]", False),
        (f"./tool/{WHEEL}", True),
        ("git+file://{path}@v1", False),
        ("git+file://localhost{path}@v1", True),
        ("nox-lanes @ git+file://localhost{path}@v1", False),
        ("nox-lanes[mcp] @ git+file://localhost{path}@v1", True),
    ],
)
def test_pip_gets_the_mcp_extra_from_the_given_source_without_an_index(
    project, machine, tmp_path, source, from_variable
):
    source = source.format(path=machine / "tool")
    scripts, jobs = scripts_for(project, "$PWD", "" if from_variable else f"ci: {{install: '{source}'}}")
    _create_venv, *install = scripts.install(sys.executable, jobs)
    env = user_environment(
        LANES_SOURCE=source if from_variable else "",
        PIP_NO_INDEX="1",
        PIP_FIND_LINKS=machine / "wheels",
        PIP_NO_CACHE_DIR="1",
        PIP_DRY_RUN="1",
        PIP_REPORT=tmp_path / "report.json",
    )

    subprocess.run(["bash", "-ec", "\n".join(install)], cwd=machine, env=env, check=True)

    packages = json.loads((tmp_path / "report.json").read_text())["install"]
    assert {package["metadata"]["name"]: package["is_direct"] for package in packages} == {
        "nox_lanes": True,
        "client": False,
    }
