"""Each private name that Lanes uses exists in the installed Nox, and Lanes says so when one has gone."""

import re
import shutil
from importlib import metadata
from pathlib import Path

import nox
import pytest
from nox._decorators import Func
from nox.manifest import Manifest
from nox.sessions import Result, Status

from lanes.injected.nox_internals import PRIVATE_NAMES, require

NOXFILE = """
import lanes, nox

@lanes.job("main")
@nox.session(python=False)
def tests(session):
    session.run("true", external=True)
"""
# These edits make a copy of Nox that still works, but uses another name. Each has a pattern and its replacement.
RENAMES = {
    "nox.command:popen": (r"(?<![.\w])popen(?=\(|$)", "start_process"),
    "nox.sessions:Result.serialize": (r"\bserialize\(", "as_dict("),
    "nox.sessions:Result.reason": (r"\.reason\b", ".cause"),
    "nox.registry:get": (r"(?<=^def )get(?=\()|(?<=registry\.)get\b|(?<=registry import )get\b", "get_all"),
    "nox._decorators:Func.func": (r"\.func\b", ".function"),
    "nox._decorators:Func.venv_backend": (r"\bvenv_backend\b", "environment_backend"),
    "nox.manifest:Manifest._queue": (r"\b_queue\b", "_pending"),
    "nox.virtualenv:VirtualEnv._resolved_interpreter": (r"\b_resolved_interpreter\b", "_program"),
    "nox.tasks:filter_manifest": (r"\bfilter_manifest\b", "select_sessions"),
    "nox.sessions:SessionRunner.friendly_name": (r"\bfriendly_name\b", "display_name"),
}


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_the_installed_nox_has_the_name(name):
    function = Func(lambda session: None, venv_backend="none")
    instances = {"Func.func": function, "Func.venv_backend": function}
    instances["Result.reason"] = Result(None, Status.SKIPPED, "not today")
    instances["Manifest._queue"] = Manifest({}, None)
    assert require(name, instances.get(name.partition(":")[2])) is not None


@pytest.mark.parametrize("name", RENAMES)
def test_a_nox_without_the_name_is_refused_with_its_version(project, tmp_path_factory, name):
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(Path(nox.__file__).parent, site / "nox", ignore=shutil.ignore_patterns("__pycache__"))
    for module in (site / "nox").glob("*.py"):
        module.write_text(re.sub(*RENAMES[name], module.read_text(), flags=re.MULTILINE))
    project.write("noxfile.py", NOXFILE)

    run = project.run(env={"PYTHONPATH": str(site)})

    assert run.code != 0
    message = f"Nox {metadata.version('nox')} has no {name.replace(':', '.')}, which Lanes needs"
    assert message in " ".join((run.stdout + run.stderr).split())
