"""Proposes jobs that call a test tool directly: pytest, the tools of other languages, and `make test`."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from lanes.app.first_config.project_files import has_python_tests
from lanes.app.first_config.proposal import JobKeys, Proposal

# Each entry has a file that marks a kind of project, a regex that the file must match, and a job's name and keys.
_OTHER_RUNNERS: list[tuple[str, str, str, JobKeys]] = [
    ("package.json", r'"test"\s*:\s*"(?!echo .*no test specified)', "npm", {"run": ["npm", "test"]}),
    ("Cargo.toml", "", "cargo", {"run": ["cargo", "test"]}),
    ("go.mod", "", "go", {"run": ["go", "test", "./..."]}),
    ("pom.xml", "", "maven", {"run": ["mvn", "-B", "test"], "junit": "**/surefire-reports/TEST-*.xml"}),
    ("gradlew", "", "gradle", {"run": ["./gradlew", "cleanTest", "test"], "junit": "**/test-results/**/*.xml"}),
]


def propose_pytest(root: Path) -> Proposal | None:
    """Return a job that runs pytest with the Python at hand, or None if there are no test modules."""
    if not has_python_tests(root):
        return None
    job: JobKeys = {"run": [_python_command(root), "-m", "pytest"], "suite": "pytest"}
    return Proposal(tool="a job for pytest. There are test files, but no job seems to call it", jobs={"tests": job})


def propose_other_languages(root: Path) -> Iterator[Proposal]:
    """Yield a job for each test tool of another language that the project's files point to."""
    for file, pattern, name, keys in _OTHER_RUNNERS:
        if _file_matches(root / file, pattern):
            yield Proposal(tool=f"the tests of {file}", jobs={name: keys})


def propose_make(root: Path) -> Proposal | None:
    """Return a job for `make test`, or None if there is no such target."""
    if not _file_matches(root / "Makefile", r"^test\s*:"):
        return None
    return Proposal(tool="`make test`", jobs={"test": {"run": ["make", "test"]}})


def _python_command(root: Path) -> str:
    """Return the Python of the project's `.venv` if it has one, and otherwise a name for the one on the PATH."""
    for name in (".venv/bin/python", "python"):
        if shutil.which(root / name) or shutil.which(name):
            return name
    return "python3"


def _file_matches(path: Path, pattern: str) -> bool:
    """Return whether the file exists and has a match for the regular expression."""
    return path.is_file() and bool(re.search(pattern.encode(), path.read_bytes(), re.MULTILINE))
