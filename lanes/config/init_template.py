"""Writes the text of the first `lanes.yaml` for `lanes init`, from a project's Nox sessions or its tests."""

import ast
import os
import re
import shutil
from pathlib import Path

import yaml

from lanes.config.locate import NOXFILE
from lanes.config.noxfile_loader import default_sessions, read_noxfile
from lanes.errors import UsageError

Jobs = dict[str, dict[str, object]]

_HEADER = "# `lanes plan` shows what this runs, and `lanes run` runs it.\n"

# Each entry has a file that marks a kind of project, a regex that the file must match, and a job's name and keys.
_OTHER_RUNNERS: list[tuple[str, str, str, dict[str, object]]] = [
    ("package.json", r'"test"\s*:\s*"(?!echo .*no test specified)', "npm", {"run": ["npm", "test"]}),
    ("Cargo.toml", "", "cargo", {"run": ["cargo", "test"]}),
    ("go.mod", "", "go", {"run": ["go", "test", "./..."]}),
    ("pom.xml", "", "maven", {"run": ["mvn", "-B", "test"], "junit": "**/surefire-reports/TEST-*.xml"}),
    ("gradlew", "", "gradle", {"run": ["./gradlew", "cleanTest", "test"], "junit": "**/test-results/**/*.xml"}),
]


def starter_config(root: Path) -> str:
    """Return a config with a job for each default Nox session, or else for each kind of tests in the project."""
    jobs = _nox_jobs(root) or _test_jobs(root)
    if not jobs:
        raise UsageError(
            f"Found no Nox session and no tests in {root}. Write a lanes.yaml like this one:\n"
            "  lanes:\n    main:\n      jobs:\n        test: {run: make test}"
        )
    config = {"lanes": {"main": {"jobs": jobs}}}
    return _HEADER + yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _nox_jobs(root: Path) -> Jobs:
    """Return a job for each session that Nox runs by default, unless `@lanes.job` already makes it one."""
    if not (root / NOXFILE).is_file():
        return {}
    noxfile = read_noxfile(root)
    if not noxfile.sessions:
        return {}
    declared = {job.node.value["nox"].value for job in noxfile.jobs if isinstance(job.node.value, dict)}
    sessions = [name for name in default_sessions(root) if name not in declared]
    if declared and not sessions:
        raise UsageError(f"{NOXFILE} already makes every default session a job, so `lanes run` works as it is.")
    pytest_sessions = _sessions_that_run_pytest(root / NOXFILE)
    jobs: Jobs = {}
    for name in sessions:
        jobs[name] = {"nox": name}
        if name in pytest_sessions:
            jobs[name]["suite"] = "pytest"
    return jobs


def _sessions_that_run_pytest(noxfile: Path) -> set[str]:
    """Return the names of the sessions whose source code runs pytest."""
    names = set()
    for statement in ast.parse(noxfile.read_bytes()).body:
        if isinstance(statement, ast.FunctionDef) and _runs_pytest(statement):
            names.add(_session_name(statement))
    return names


def _runs_pytest(function: ast.FunctionDef) -> bool:
    """Return whether the function calls a method `run` with "pytest" among its arguments."""
    for node in ast.walk(function):
        match node:
            case ast.Call(func=ast.Attribute(attr="run"), args=arguments):
                if any(ast.unparse(argument) == "'pytest'" for argument in arguments):
                    return True
    return False


def _session_name(function: ast.FunctionDef) -> str:
    """Return the `name` that a decorator gives to the session, or else the function's own name."""
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call):
            for keyword in decorator.keywords:
                if keyword.arg == "name":
                    return ast.unparse(keyword.value).strip("'")
    return function.name


def _test_jobs(root: Path) -> Jobs:
    """Return a job for each test tool that the project's files point to. `make test` is the last resort."""
    jobs: Jobs = {}
    if _has_python_tests(root):
        jobs["tests"] = {"run": [_python_command(root), "-m", "pytest"], "suite": "pytest"}
    for file, pattern, name, keys in _OTHER_RUNNERS:
        if _file_matches(root / file, pattern):
            jobs[name] = keys
    if not jobs and _file_matches(root / "Makefile", r"^test\s*:"):
        jobs["test"] = {"run": ["make", "test"]}
    return jobs


def _python_command(root: Path) -> str:
    """Return the Python of the project's `.venv` if it has one, and otherwise a name for the one on the PATH."""
    for name in (".venv/bin/python", "python"):
        if shutil.which(root / name) or shutil.which(name):
            return name
    return "python3"


def _file_matches(path: Path, pattern: str) -> bool:
    """Return whether the file exists and has a match for the regular expression."""
    return path.is_file() and bool(re.search(pattern.encode(), path.read_bytes(), re.MULTILINE))


def _has_python_tests(root: Path) -> bool:
    """Return whether a file is named like a pytest module, outside of hidden folders and installed packages."""
    for _, folders, files in os.walk(root):
        if "pyvenv.cfg" in files:
            folders.clear()
        elif any(re.fullmatch(r"test_.*\.py|.*_test\.py", name) for name in files):
            return True
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
    return False
