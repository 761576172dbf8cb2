"""Defines the `ci.github` key of the project and of a lane.

Steps and the user's own jobs are in the syntax of a GitHub workflow. GitHub, and not Lanes, evaluates `${{ }}` in them.
"""

import re
from typing import Annotated, Any, Literal

from msgspec import field

from lanes.config.model.field_types import Section, System, Variable, is_identifier
from lanes.config.model.schedule import Schedule

MERGE_JOB = "lanes"  # The id of the workflow job that merges. It is the only check that branch protection requires.

GitHubTrigger = Literal["push", "pull_request", "merge_group", "tag"] | Schedule
Permissions = dict[str, Literal["read", "write", "none"]]

READS_TOKEN = r"(?i)\bgithub\W+token\b"  # This matches an expression that reads the workflow's own token.
_MIN_PYTHON = (3, 11)


def expressions_in(text: str) -> list[str]:
    """Return what is between each `${{` and its `}}`."""
    return re.findall(r"(?s)\$\{\{(.*?)\}\}", text)


def reads_a_secret(text: str) -> bool:
    """Return whether the text has an expression that reads `secrets` or `github.token`."""
    return any(re.search(READS_TOKEN, code) or re.search(r"(?i)\bsecrets\b", code) for code in expressions_in(text))


def _refuse_secrets(env: dict[Variable, str]) -> None:
    """Raise `ValueError` for a secret in an `env` that all jobs inherit, where Lanes would not know to protect it."""
    for name, value in env.items():
        if reads_a_secret(value):
            raise ValueError(
                f"'env' would give the secret in {name} to every job, and Lanes would not mask it in artifacts. "
                "List it in the 'secrets' of the jobs that need it, or put it in the 'env' of one step."
            )


def _refuse_late_contexts(env: dict[Variable, str]) -> None:
    """Raise `ValueError` for a context that GitHub lacks when it sets the variables of a workflow or a workflow job.

    See https://docs.github.com/en/actions/reference/workflows-and-actions/contexts#context-availability
    """
    for name, value in env.items():
        code = re.sub("'[^']*'", "", " ".join(expressions_in(value)))
        if context := re.search(r"(?<![\w.-])(runner|steps|env|job)\.", code):
            raise ValueError(
                f"GitHub does not know {context[1]!r} yet when it sets {name}. Write it to $GITHUB_ENV in a step."
            )


def _check_permissions(permissions: Permissions) -> None:
    for scope in permissions:
        if not re.fullmatch("[a-z-]+", scope):
            raise ValueError(f"{scope!r} is no permission. GitHub spells them as in id-token and pull-requests.")


class GitHubStep(Section, frozen=True, kw_only=True):
    """A step of a workflow job."""

    shorthand = "run"
    name: str | None = None
    id: str | None = None
    condition: str | None = field(name="if", default=None)
    uses: str | None = None
    inputs: dict[str, str] = field(name="with", default={})
    run: str | None = None
    shell: str | None = None
    folder: str | None = field(name="working-directory", default=None)
    env: dict[Variable, str] = {}
    may_fail: Any = field(name="continue-on-error", default=None)
    minutes: Any = field(name="timeout-minutes", default=None)

    def __post_init__(self) -> None:
        if (self.uses is None) == (self.run is None):
            raise ValueError("a step has either 'uses' or 'run'.")


class GitHubEnvironment(Section, frozen=True, kw_only=True):
    """A deployment environment, with its protection rules and secrets."""

    shorthand = "name"
    name: str
    url: str | None = None


class GitHubContainer(Section, frozen=True, kw_only=True):
    """The container in which GitHub runs all steps of a workflow job."""

    shorthand = "image"
    image: str
    credentials: dict[Literal["username", "password"], str] = {}
    env: dict[Variable, str] = {}
    ports: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    options: str | None = None

    def __post_init__(self) -> None:
        _refuse_secrets(self.env)


class GitHubJob(Section, frozen=True, kw_only=True):
    """A workflow job that the user has written."""

    name: str | None = None
    needs: Annotated[
        tuple[str, ...], "What to wait for: `lanes` for the merge, your other jobs, or lanes by their ids."
    ] = (MERGE_JOB,)
    condition: str | None = field(name="if", default=None)
    runs_on: tuple[str, ...] = field(name="runs-on", default=())
    environment: GitHubEnvironment | None = None
    permissions: Permissions | None = None
    concurrency: Any = None
    minutes: Any = field(name="timeout-minutes", default=None)
    container: GitHubContainer | None = None
    services: dict[str, GitHubContainer] = {}
    strategy: Any = None
    defaults: Any = None
    outputs: dict[str, str] = {}
    env: dict[Variable, str] = {}
    uses: str | None = None
    inputs: dict[str, Any] = field(name="with", default={})
    secrets: Literal["inherit"] | dict[str, str] | None = None
    artifacts: Annotated[tuple[str, ...], "The Lanes jobs, as LANE/JOB, whose artifacts the steps start with."] = ()
    steps: tuple[GitHubStep, ...] = ()

    def __post_init__(self) -> None:
        if (self.uses is None) == (not self.steps):
            raise ValueError("a job has either 'steps', or 'uses' for a reusable workflow.")
        if self.uses and self.artifacts:
            raise ValueError("a reusable workflow has no steps that could receive 'artifacts'.")
        if "${{" in self.bare_condition or "}}" in self.bare_condition:
            raise ValueError("GitHub would read this 'if' as text, which is always true. Write it as one expression.")
        _check_permissions(self.permissions or {})

    @property
    def bare_condition(self) -> str:
        """The job's `if` without the `${{ }}` around it, or "" if it has none."""
        return re.sub(r"(?s)^\$\{\{(.*)\}\}$", r"\1", (self.condition or "").strip()).strip()


class GitHub(Section, frozen=True, kw_only=True):
    """The GitHub settings that both the project and a lane accept."""

    runs_on: Annotated[dict[System, tuple[str, ...]], "The runner labels for each operating system."] = {}
    setup: Annotated[tuple[GitHubStep, ...], "The workflow steps that prepare the machine before Lanes runs."] = ()
    after_run: Annotated[tuple[GitHubStep, ...], "The workflow steps that follow the run on each machine."] = ()
    triggers: Annotated[
        tuple[GitHubTrigger, ...] | None, "The events that start the pipeline. It can always be started by hand too."
    ] = None
    secrets: Annotated[
        dict[Variable, Variable], "For each variable, the repository secret that fills it, if their names differ."
    ] = {}
    env: Annotated[dict[Variable, str], "The variables of all steps. Their values may be GitHub's expressions."] = {}
    permissions: Annotated[Permissions, "The permissions of the workflow's token, besides `contents: read`."] = {}

    def __post_init__(self) -> None:
        for name, stored in self.secrets.items():
            if not is_identifier(stored):
                raise ValueError(f"{name} must be given the name of a repository secret: letters, digits and _.")
        _refuse_secrets(self.env)
        _refuse_late_contexts(self.env)
        _check_permissions(self.permissions)


class GitHubLane(GitHub, frozen=True, kw_only=True):
    """A lane's GitHub settings, which include some that apply only to its own machines."""

    environment: Annotated[GitHubEnvironment | None, "The deployment environment of the lane's machines."] = None
    container: Annotated[GitHubContainer | None, "The container in which all steps of the lane's machines run."] = None
    before_checkout: Annotated[
        tuple[GitHubStep, ...], "The first steps of each machine, such as one that installs git in its container."
    ] = ()


class GitHubProject(GitHub, frozen=True, kw_only=True):
    """The project's GitHub settings, which include some that apply to the whole workflow."""

    branches: Annotated[tuple[str, ...], "The branches on which a push starts the workflow."] = ("main", "master")
    tags: Annotated[tuple[str, ...], "The tags that start the workflow, such as v*."] = ()
    python: Annotated[str, "The version of Python that Lanes is installed into."] = "3.13"
    checkout: Annotated[dict[str, str], "The inputs of actions/checkout, such as fetch-depth."] = {}
    check: Annotated[bool, "Make `lanes merge` create a GitHub check run."] = False
    comment: Annotated[bool, "Make `lanes merge` keep a summary in a comment on the pull request."] = False
    after_merge: Annotated[tuple[GitHubStep, ...], "The workflow steps that follow the merge on its machine."] = ()
    jobs: Annotated[dict[str, GitHubJob], "Workflow jobs of your own, such as a release that follows the merge."] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if "path" in self.checkout:
            raise ValueError("the workflow's steps expect the repository at the top. Remove 'path' from 'checkout'.")
        if (version := re.match(r"([0-9])\.([0-9]{1,3})", self.python)) and tuple(
            map(int, version.groups())
        ) < _MIN_PYTHON:
            raise ValueError("'python' is the one that runs Lanes, which needs 3.11 or later. Jobs name their own.")
