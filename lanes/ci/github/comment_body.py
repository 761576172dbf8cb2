"""Renders the text of the pull request comment: a hidden marker, the origin of the results, and the run's summary."""

import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from lanes.ci.github.markdown import code_span
from lanes.ci.github.step_summary import render_summary
from lanes.plan.request import Request
from lanes.results import RunResult
from lanes.secrets.masker import Masker

# GitHub refuses a comment of more than this many characters. No text has more characters than bytes.
MAX_BODY_BYTES = 65_536


def comment_marker(request: Request, environ: Mapping[str, str], result: RunResult) -> str:
    """Return the HTML comment that starts the body, by which a later run finds the comment that it should update."""
    digest = sha256(ascii(_command_identity(request, environ, result)).encode()).hexdigest()
    return f"<!-- lanes:{digest[:16]} -->"


def render_comment(request: Request, environ: Mapping[str, str], result: RunResult, folder: Path, commit: str) -> str:
    """Return the comment's body for the results of `commit`, within GitHub's size limit."""
    origin = [f"Commit {code_span(commit[:12])}"]
    if run_url := _workflow_run_url(environ):
        origin.append(f"[Workflow run]({run_url})")
    identity = " ".join(filter(None, _command_identity(request, environ, result)))
    if label := code_span(Masker.for_process().mask_text(identity)):
        origin.append(label)
    header = f"{comment_marker(request, environ, result)}\n\n{' · '.join(origin)}\n\n"
    return header + render_summary(result, folder, MAX_BODY_BYTES - len(header.encode()))


def _command_identity(request: Request, environ: Mapping[str, str], result: RunResult) -> list[str]:
    """Return what tells this command from the others that comment on the pull request. It is the same for each push.

    Two commands with one identity would share a comment, in which a pass could replace the other's failure.
    """
    # The variable has the form OWNER/REPOSITORY/.github/workflows/FILE@REF.
    workflow = environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].rpartition("/")[2]
    project = os.path.relpath(Path.cwd(), Path(environ.get("GITHUB_WORKSPACE", "")).resolve())
    identity = [workflow, environ.get("GITHUB_JOB", ""), "" if project == "." else f"{project}/"]
    if result.merged is not None:
        return identity  # The lanes of a merge depend on which results arrived.
    identity += [result.scope.os, *request.targets]
    if request.shard:
        index, total = request.shard
        identity.append(f"--shard {index}/{total}")
    for name, values in request.matrix.items():
        identity += [f"--matrix {name}={value}" for value in values]
    identity += [f"--python {python}" for python in request.pythons]
    identity += [f"--filter {pattern}" for pattern in request.filters]
    return identity


def _workflow_run_url(environ: Mapping[str, str]) -> str:
    """Return the address of the workflow run's page, or "" outside a workflow."""
    try:
        url = f"{environ['GITHUB_SERVER_URL']}/{environ['GITHUB_REPOSITORY']}/actions/runs/{environ['GITHUB_RUN_ID']}"
    except KeyError:
        return ""
    return quote(url, safe=":/", errors="replace")
