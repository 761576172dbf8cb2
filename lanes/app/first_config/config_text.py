"""Chooses among the proposals for a project's tools, and writes the chosen jobs as the text of `lanes.yaml`."""

import textwrap
from pathlib import Path

import yaml

from lanes.app.first_config import from_hatch, from_nox, from_poetry, from_test_tools, from_tox, from_uv
from lanes.app.first_config.proposal import JobKeys, Proposal
from lanes.errors import UsageError
from lanes.report.sanitize import one_line

_HEADER = "`lanes plan` shows what this runs, and `lanes run` runs it."
_WIDTH = 120


def starter_config(root: Path) -> str:
    """Return a config with the project's jobs, followed by comments that list what was left out."""
    chosen, left_out = _choose(root)
    jobs: dict[str, JobKeys] = {}
    tips = [_HEADER]
    for proposal in chosen:
        jobs |= proposal.jobs
        tips += proposal.tips
    if not jobs:
        raise UsageError(
            f"Found no Nox session, no tox environment and no tests in {root}. Write a lanes.yaml like this one:\n"
            "  lanes:\n    main:\n      jobs:\n        test: {run: make test}"
        )
    config = {"lanes": {"main": {"jobs": jobs}}}
    text = "".join(_comment(tip, "# ") for tip in tips)
    text += yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True, width=_WIDTH)
    if left_out:
        text += "\n# Left out:\n" + "".join(_comment(entry, "# - ") for entry in left_out)
    return text


def _choose(root: Path) -> tuple[list[Proposal], list[str]]:
    """Return the proposals to use, and what is left out.

    Nox or tox is taken to say all that the project runs. Without them, each language gets a job for its tests.
    """
    task_runners = list(filter(None, [from_nox.propose(root), from_tox.propose(root)]))
    managers = list(filter(None, [from_uv.propose(root), from_poetry.propose(root), from_hatch.propose(root)]))
    plain_pytest = list(filter(None, [from_test_tools.propose_pytest(root)]))
    other_languages = list(from_test_tools.propose_other_languages(root))
    make = list(filter(None, [from_test_tools.propose_make(root)]))

    # A noxfile that only lints or releases gives way to a tox config that runs the tests.
    chosen = _first_with_jobs(sorted(task_runners, key=lambda proposal: not proposal.has_suite))
    chosen = chosen or _first_with_jobs(managers + plain_pytest) + other_languages or make
    passed_over = task_runners + managers + other_languages + make
    if not any(proposal.has_suite for proposal in chosen):
        passed_over += plain_pytest

    left_out = []
    for proposal in chosen:
        left_out += proposal.left_out
    for proposal in passed_over:
        if proposal not in chosen:
            left_out += [proposal.tool] if proposal.jobs else proposal.left_out
    return chosen, left_out


def _first_with_jobs(proposals: list[Proposal]) -> list[Proposal]:
    """Return a list with the first proposal that has jobs, or an empty list."""
    return [proposal for proposal in proposals if proposal.jobs][:1]


def _comment(text: str, prefix: str) -> str:
    indent = "#".ljust(len(prefix))
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False)
    return wrapper.fill(one_line(text)) + "\n"
