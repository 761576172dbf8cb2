"""One job, after defaults, overrides and matrix values have been applied."""

from typing import Annotated, Literal

from lanes.config.model.agent import Agent, Assertions
from lanes.config.model.container import Container, Service
from lanes.config.model.field_types import Command, Duration, Glob, Positive, Section, Steps, System, Variable
from lanes.config.model.patch import Patch, check_caches, in_project
from lanes.config.model.secret import Secret

SHARED_DAEMONS = ("*org.gradle.launcher.daemon.bootstrap.GradleDaemon*", "adb", "sccache")


class Artifacts(Section, frozen=True, kw_only=True):
    shorthand = "paths"
    paths: Annotated[tuple[Glob, ...], "Files to keep, and to hand to the jobs that need this one."] = ()
    unchanged: Annotated[Literal["keep", "drop"] | None, "What to do with a match that the job did not write."] = None

    def __post_init__(self) -> None:
        if self.unchanged and not self.paths:
            raise ValueError("it has 'unchanged' but no 'paths', so it would keep nothing. List the files in 'paths'.")


class Job(Section, frozen=True, kw_only=True):
    run: Annotated[Command | None, "A list is an argv; text is a script for bash -e -o pipefail."] = None
    nox: Annotated[str | None, "A Nox session, or one variant of it."] = None
    args: Annotated[tuple[str, ...], "The Nox session's posargs."] = ()
    agent: Annotated[Agent | None, "A coding agent whose transcript the assertions grade."] = None
    assertions: Annotated[Assertions | None, "Trajectory rules and live MCP checks."] = None

    setup: Annotated[Steps, "Runs once before the job. A failure is an error."] = Steps(())
    check: Annotated[Steps, "A grader. Runs only after the job's command has passed."] = Steps(())
    teardown: Annotated[Steps, "Always runs, at the job's end."] = Steps(())
    on_timeout: Annotated[Steps, "Runs at the time limit, before the kill. Its output goes to dumps/."] = Steps(())

    needs: Annotated[tuple[str, ...], "Jobs that must pass first."] = ()
    after: Annotated[tuple[str, ...], "Jobs that must end first."] = ()
    serial: Annotated[bool, "Run alone, after the parallel pool."] = False
    locks: Annotated[tuple[str, ...], "Never run beside a job with one of the same names."] = ()

    timeout: Annotated[Duration, "The limit for each attempt."] = Duration(1800)
    retries: Annotated[int, "More attempts after a failure or a timeout."] = 0
    allow_failure: Annotated[bool, "Show the result, but leave the exit code alone."] = False

    env: Annotated[dict[Variable, str], "Variables for every command of the job."] = {}
    cwd: Annotated[str, "The folder that its commands start in."] = "."
    secrets: Annotated[tuple[Secret, ...], "Variables that only this job gets, masked everywhere."] = ()
    trust_archives: Annotated[bool, "Keep and publish the archives that cannot be searched for secrets."] = False
    pass_env: Annotated[tuple[str, ...], "Variables for a container or sandbox, and for a trusted cache key."] = ()

    junit: Annotated[tuple[Glob, ...], "JUnit files that the job writes."] = ()
    min_tests: Annotated[int | None, "The job is an error unless at least this many tests executed."] = None
    artifacts: Annotated[Artifacts, "Files to keep, and to hand to the jobs that need this one."] = Artifacts()
    suite: Annotated[str | None, "Run this lane's share of that suite."] = None
    workers: Annotated[Positive, "Run the share in this many processes."] = Positive(1)
    group_by: Annotated[Literal["test", "class", "file"], "The smallest unit that a split may separate."] = "test"

    cache: Annotated[bool | None, "Skip the job while nothing that it depends on has changed since it passed."] = None
    inputs: Annotated[tuple[Glob, ...], "Turns the result cache on, and adds these files, even ignored ones."] = ()
    trust_inputs: Annotated[bool, "Of the project's files and variables, only `inputs` and `pass_env` count."] = False
    ignore_env: Annotated[tuple[str, ...], "Variables that the job gets, but that its cache key leaves out."] = ()

    workspace: Annotated[Literal["checkout", "copy", "sandbox"] | None, "Where the job works."] = None
    patches: Annotated[tuple[Patch, ...], "Changes to the job's copy of the project."] = ()
    caches: Annotated[tuple[str, ...], "Folders kept from run to run, for each matrix cell."] = ()
    files: Annotated[tuple[Glob, ...], "What a sandbox starts with."] = ()

    container: Annotated[Container | None, "Run the job in a container."] = None
    services: Annotated[dict[str, Service], "Containers that run beside the job."] = {}
    keep_processes: Annotated[tuple[str, ...], "Shared daemons that may outlive the job."] = SHARED_DAEMONS

    opt_in: Annotated[bool | Variable | None, "Run only when named, or also when this variable is set."] = None
    local_only: Annotated[bool, "Run only when named, and never on CI."] = False
    os: Annotated[tuple[System, ...], "Run only on these systems."] = ()

    def __post_init__(self) -> None:
        commands = [key for key in ("run", "nox", "agent") if getattr(self, key) is not None]
        if len(commands) > 1:
            raise ValueError(f"it has both {commands[0]!r} and {commands[1]!r}. Keep one.")
        if not commands and self.assertions is None:
            raise ValueError("it has nothing to do. Give it 'run', 'nox', 'agent' or 'assertions'.")
        if self.args and self.nox is None:
            raise ValueError("'args' are a Nox session's posargs, but it has no 'nox'. Put them in its command.")
        if self.workers > 1 and self.suite is None:
            raise ValueError("'workers' share a suite, but it has no 'suite'. For pytest, add 'suite: pytest'.")
        if self.assertions and (self.nox or self.suite):
            raise ValueError("'assertions' go alone, or with 'run' or 'agent'; not with 'nox' or 'suite'.")
        if self.assertions and self.junit:
            raise ValueError("'assertions' write the job's JUnit themselves. Remove 'junit'.")
        if self.agent and self.assertions is None:
            raise ValueError("an 'agent' needs 'assertions' to grade it.")
        if self.workspace == "checkout" and (self.patches or self.container):
            raise ValueError("'patches' and 'container' work on a copy. Remove 'workspace: checkout'.")
        if self.files and self.workspace != "sandbox":
            raise ValueError("'files' fill a sandbox. Add 'workspace: sandbox'.")
        if self.trust_inputs and not self.inputs and self.cache is not False:
            raise ValueError("'trust_inputs' vouches for 'inputs', but it has none. List them, or remove it.")
        if "PYTEST_ADDOPTS" in self.ignore_env:
            raise ValueError("PYTEST_ADDOPTS can select tests, so the cache key needs it. Take it out of 'ignore_env'.")
        if self.caches:
            check_caches(self.caches, self.workspace, container=self.container is not None)

    @property
    def workspace_kind(self) -> Literal["checkout", "copy", "sandbox"]:
        return self.workspace or (
            "copy" if self.patches or self.container or any(map(in_project, self.caches)) else "checkout"
        )

    @property
    def is_cached(self) -> bool:
        return bool(self.inputs) if self.cache is None else self.cache

    @property
    def isolated(self) -> bool:
        """Whether it inherits only a base set of variables."""
        return bool(self.container or self.workspace == "sandbox")
