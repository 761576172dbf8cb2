"""Checks that this machine has the interpreter of each job's `python` key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lanes.config.python_version import parse_python
from lanes.plan.request import PlannedJob
from lanes.text import list_briefly


def python_checks(jobs: Iterable[PlannedJob]) -> Iterator[tuple[str, str]]:
    """Yield the subject of a check and its problem for each Python that the jobs ask for. "" means that it is there."""
    ids_by_check: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for job in jobs:
        python = job.python
        may_not_run = bool(job.links.triggers)  # It runs only if another session notifies it.
        if python and python.source == "key" and not (job.definition.container or may_not_run):
            name = str(parse_python(python.text) or python.text)
            ids_by_check[name, "" if python.interpreter else _problem(python.text)].append(job.id)
    for (name, problem), ids in ids_by_check.items():
        yield f"{name}, for {list_briefly(ids, 3)}", problem


def _problem(text: str) -> str:
    version = parse_python(text)
    if version is None:
        return "there is no working Python interpreter at this path. Create it, or correct the job's 'python'."
    return (
        f"it was not found. Install it, for example with `uv python install {version.request}`, "
        "or leave its jobs out with `--python available`."
    )
