"""A first `lanes.yaml`, from what a project already has."""

import ast
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import yaml

from lanes.config.locate import NOXFILE
from lanes.config.noxfile_loader import default_sessions, read_noxfile
from lanes.errors import UsageError

Jobs = dict[str, dict[str, object]]

_HEADER = "# `lanes plan` shows what this runs, and `lanes run` runs it.\n"

# A file that marks a kind of project, the text that it must hold, and the job that tests it.
_OTHER_RUNNERS: list[tuple[str, str, str, dict[str, object]]] = [
    ("package.json", r'"test"\s*:\s*"(?!echo .*no test specified)', "npm", {"run": ["npm", "test"]}),
    ("Cargo.toml", "", "cargo", {"run": ["cargo", "test"]}),
    ("go.mod", "", "go", {"run": ["go", "test", "./..."]}),
    ("pom.xml", "", "maven", {"run": ["mvn", "-B", "test"], "junit": "**/surefire-reports/TEST-*.xml"}),
    ("gradlew", "", "gradle", {"run": ["./gradlew", "cleanTest", "test"], "junit": "**/test-results/**/*.xml"}),
]


def starter_config(root: Path) -> str:
    jobs = ((root / NOXFILE).is_file() and _nox_jobs(root)) or _test_jobs(root)
    if not jobs:
        raise UsageError(
            f"Found no Nox session and no tests in {root}. Write a lanes.yaml like this one:\n"
            "  lanes:\n    main:\n      jobs:\n        test: {run: make test}"
        )
    config = {"lanes": {"main": {"jobs": jobs}}}
    return _HEADER + yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _nox_jobs(root: Path) -> Jobs:
    if not (noxfile := read_noxfile(root)).sessions:
        return {}
    declared = {job.node.value["nox"].value for job in noxfile.jobs if isinstance(job.node.value, dict)}
    sessions = [name for name in default_sessions(root) if name not in declared]
    if declared and not sessions:
        raise UsageError(f"{NOXFILE} already makes every default session a job, so `lanes run` works as it is.")
    testing = set(_sessions_that_run_pytest(root / NOXFILE))
    return {name: {"nox": name, "suite": "pytest"} if name in testing else {"nox": name} for name in sessions}


def _sessions_that_run_pytest(noxfile: Path) -> Iterator[str]:
    for function in ast.parse(noxfile.read_bytes()).body:
        if isinstance(function, ast.FunctionDef):
            calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
            runs = [call for call in calls if isinstance(call.func, ast.Attribute) and call.func.attr == "run"]
            if any(ast.unparse(argument) == "'pytest'" for call in runs for argument in call.args):
                keywords = [key for call in function.decorator_list for key in getattr(call, "keywords", ())]
                yield next((ast.unparse(key.value).strip("'") for key in keywords if key.arg == "name"), function.name)


def _test_jobs(root: Path) -> Jobs:
    jobs: Jobs = {}
    if _has_python_tests(root):
        installed = (name for name in (".venv/bin/python", "python") if shutil.which(root / name) or shutil.which(name))
        jobs["tests"] = {"run": [next(installed, "python3"), "-m", "pytest"], "suite": "pytest"}
    jobs |= {name: job for file, text, name, job in _OTHER_RUNNERS if _holds(root / file, text)}
    if not jobs and _holds(root / "Makefile", r"^test\s*:"):
        jobs["test"] = {"run": ["make", "test"]}
    return jobs


def _holds(path: Path, pattern: str) -> bool:
    return path.is_file() and bool(re.search(pattern.encode(), path.read_bytes(), re.MULTILINE))


def _has_python_tests(root: Path) -> bool:
    for _, folders, files in os.walk(root):
        if "pyvenv.cfg" in files:
            folders.clear()
        elif any(re.fullmatch(r"test_.*\.py|.*_test\.py", name) for name in files):
            return True
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
    return False
