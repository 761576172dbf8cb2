"""Defines the keys of a job."""

from typing import Annotated, Literal

from lanes.config.model.agent import Agent, Assertions, Judge
from lanes.config.model.budget import Budget
from lanes.config.model.cache_paths import check_caches, in_project
from lanes.config.model.container import Container, Service
from lanes.config.model.field_types import (
    Command,
    Duration,
    Glob,
    Positive,
    Rate,
    Section,
    Steps,
    System,
    Variable,
    WorkerCount,
    WorkerMode,
)
from lanes.config.model.patch import Patch
from lanes.config.model.secret import Secret

# These build daemons are meant to outlive the command that starts them, so teardown leaves them running by default.
SHARED_DAEMONS = ("*org.gradle.launcher.daemon.bootstrap.GradleDaemon*", "adb", "sccache")

MAX_TRIALS = 1000
_VENDORS_WITHOUT_COST = ("codex", "gemini", "cursor")  # Their transcripts do not say what the tokens cost.


class Artifacts(Section, frozen=True, kw_only=True):
    """The output files that a job keeps."""

    shorthand = "paths"
    paths: Annotated[tuple[Glob, ...], "Globs for the files to keep, and to pass to dependent jobs."] = ()
    unchanged: Annotated[
        Literal["keep", "drop"] | None, "What to do with a matching file that the job did not write."
    ] = None

    def __post_init__(self) -> None:
        if self.unchanged and not self.paths:
            raise ValueError("it has 'unchanged' but no 'paths', so it would keep nothing. List the files in 'paths'.")


class Job(Section, frozen=True, kw_only=True):
    """One job, after its defaults, its overrides and the values of its matrix cell have been applied."""

    run: Annotated[Command | None, "A list runs without a shell. A string runs in bash -e -o pipefail."] = None
    nox: Annotated[str | None, "The Nox session to run, or one variant of it."] = None
    tox: Annotated[str | None, "The tox environment to run."] = None
    args: Annotated[tuple[str, ...], "The posargs of the Nox session or the tox environment."] = ()
    agent: Annotated[Agent | None, "A coding agent to run. `assertions` checks its transcript."] = None
    assertions: Annotated[Assertions | None, "Files with rules for an agent's transcript, or live MCP checks."] = None
    judge: Annotated[Judge | None, "A model that grades the transcript against a rubric."] = None

    setup: Annotated[Steps, "Runs once before the job's command. If it fails, the job is an error."] = Steps(())
    check: Annotated[Steps, "Runs after the job's command has passed. If it fails, the attempt fails."] = Steps(())
    teardown: Annotated[Steps, "Runs at the end of the job, whatever the outcome."] = Steps(())
    on_timeout: Annotated[Steps, "Runs at the time limit, before the job is killed. Its output goes to dumps/."] = (
        Steps(())
    )

    needs: Annotated[tuple[str, ...], "The jobs that must pass before this job starts."] = ()
    after: Annotated[tuple[str, ...], "The jobs that must end, but need not pass, before this job starts."] = ()
    serial: Annotated[bool, "Run the job alone, when no other job is running or ready to start."] = False
    locks: Annotated[tuple[str, ...], "Names of your choice. Jobs that share one never run at the same time."] = ()

    timeout: Annotated[Duration, "The time limit for each attempt, such as 90s or 10m."] = Duration(1800)
    retries: Annotated[int, "The number of extra attempts after one that a retry could clear, such as a failure."] = 0
    repeat: Annotated[Positive, "The number of independent trials of the job."] = Positive(1)
    pass_rate: Annotated[Rate, "The share of the completed trials that must pass, such as 0.8."] = Rate(1.0)
    budget: Annotated[Budget | None, "The most tokens, money or time that all trials together may use."] = None
    allow_failure: Annotated[bool, "Report the job's outcome, but do not let it affect the exit code."] = False

    python: Annotated[str | None, "The job's Python, such as 3.12. A list makes the matrix axis `python`."] = None
    env: Annotated[dict[Variable, str], "Environment variables for every command of the job."] = {}
    cwd: Annotated[str, "The folder that the job's commands start in."] = "."
    secrets: Annotated[tuple[Secret, ...], "The secret variables that the job receives. Their values are masked."] = ()
    trust_archives: Annotated[bool, "Keep and publish the archives that cannot be searched for secrets."] = False
    pass_env: Annotated[
        tuple[str, ...], "Variables that a container or sandbox inherits. They are part of the cache key."
    ] = ()

    junit: Annotated[tuple[Glob, ...], "Globs for the JUnit files that the job writes."] = ()
    min_tests: Annotated[int | None, "The job is an error unless at least this many tests executed."] = None
    artifacts: Annotated[Artifacts, "The files to keep, and to pass to dependent jobs."] = Artifacts()
    suite: Annotated[
        str | None, "The name of a suite, or of a runner such as pytest. The job runs this lane's tests."
    ] = None
    workers: Annotated[
        Literal["auto"] | WorkerCount, "How many processes share the job's tests, or `auto` for one on each free core."
    ] = WorkerCount(1)
    worker_mode: Annotated[
        WorkerMode | None, "With `pytest`, the job's command runs once. With `command`, it runs once for each worker."
    ] = None
    group_by: Annotated[
        Literal["test", "class", "file"], "The unit of tests that always stays on one shard and one worker."
    ] = "test"

    cache: Annotated[bool | None, "Skip the job while nothing that it depends on has changed since it passed."] = None
    inputs: Annotated[
        tuple[Glob, ...], "Globs for files to add to the cache key, even if git ignores them. Turns `cache` on."
    ] = ()
    trust_inputs: Annotated[bool, "Limit the cache key's files and variables to `inputs` and `pass_env`."] = False
    ignore_env: Annotated[tuple[str, ...], "Variables that the job gets, but that its cache key leaves out."] = ()

    workspace: Annotated[Literal["checkout", "copy", "sandbox"] | None, "The kind of folder the job works in."] = None
    patches: Annotated[tuple[Patch, ...], "Changes to the job's copy of the project."] = ()
    caches: Annotated[tuple[str, ...], "Folders that are kept between runs, separately for each matrix cell."] = ()
    files: Annotated[tuple[Glob, ...], "Globs for the files that a sandbox starts with."] = ()
    tools: Annotated[
        tuple[str, ...], "Files and folders of the checkout that an agent in a sandbox may still read and run."
    ] = ()

    container: Annotated[Container | None, "Run the job in a container."] = None
    services: Annotated[dict[str, Service], "Containers that run beside the job."] = {}
    keep_processes: Annotated[tuple[str, ...], "Globs for processes that may outlive the job."] = SHARED_DAEMONS

    opt_in: Annotated[bool | Variable | None, "Run the job only when it is named, or when this variable is set."] = None
    local_only: Annotated[bool, "Run the job only when it is named, and never on CI."] = False
    os: Annotated[tuple[System, ...], "Run the job only on these operating systems."] = ()

    def __post_init__(self) -> None:
        self._check_command_keys()
        self._check_grading_keys()
        self._check_workspace_keys()
        self._check_cache_keys()
        self._check_trial_keys()
        if self.python is not None:
            self._check_python(self.python)

    def _check_python(self, python: str) -> None:
        from lanes.config.python_version import EXAMPLES, is_path, names_a_python

        if not names_a_python(python):
            raise ValueError(f"'python' cannot be {python!r}. Write {EXAMPLES}.")
        if self.container and is_path(python):
            raise ValueError("its image provides its Python, so 'python' must be a version and not a path.")

    def _check_command_keys(self) -> None:
        commands = [key for key in ("run", "nox", "tox", "agent") if getattr(self, key) is not None]
        if len(commands) > 1:
            raise ValueError(f"it has both {commands[0]!r} and {commands[1]!r}. Keep one.")
        if not commands and self.assertions is None:
            raise ValueError("it has nothing to do. Give it 'run', 'nox', 'tox', 'agent' or 'assertions'.")
        if self.args and self.nox is None and self.tox is None:
            raise ValueError("'args' are posargs, but it has no 'nox' or 'tox'. Put them in its command.")
        if self.workers != 1 and self.suite is None:
            raise ValueError("'workers' share a suite, but it has no 'suite'. For pytest, add 'suite: pytest'.")

    def _check_grading_keys(self) -> None:
        if self.assertions and (self.nox or self.tox or self.suite):
            raise ValueError("'assertions' go alone, or with 'run' or 'agent'; not with 'nox', 'tox' or 'suite'.")
        if self.judge and (self.nox or self.tox or self.suite):
            raise ValueError("a 'judge' grades the transcript of 'run' or 'agent'; not 'nox', 'tox' or 'suite'.")
        if self.judge and not (self.run or self.agent or (self.assertions and self.assertions.transcript)):
            raise ValueError("its 'judge' has no transcript. Give it 'agent', 'run' or 'assertions.transcript'.")
        if self.is_graded and self.junit:
            raise ValueError("'assertions' and 'judge' write the job's JUnit themselves. Remove 'junit'.")
        if self.agent and not self.is_graded:
            raise ValueError("an 'agent' needs 'assertions' or a 'judge' to grade it.")
        if self.agent and self.agent.turns and self.assertions and self.assertions.transcript:
            raise ValueError("the transcript of 'turns' is what the agent prints. Remove 'assertions.transcript'.")
        if self.container and self.uses_acp:
            raise ValueError("the client of 'vendor: acp' cannot reach into a 'container'. Use 'workspace: sandbox'.")
        if self.agent and self.suite:
            raise ValueError("an 'agent' runs no 'suite'. To test what it has written, use 'check'.")

    def _check_workspace_keys(self) -> None:
        if self.workspace == "checkout" and (self.patches or self.container):
            raise ValueError("'patches' and 'container' work on a copy. Remove 'workspace: checkout'.")
        if self.files and self.workspace != "sandbox":
            raise ValueError("'files' fill a sandbox. Add 'workspace: sandbox'.")
        if self.tools and self.workspace != "sandbox":
            raise ValueError("'tools' are exceptions from a sandbox. Add 'workspace: sandbox'.")
        if self.agent and self.repeat > 1 and self.workspace == "checkout":
            raise ValueError("each trial of an agent needs fresh files. Use 'workspace: sandbox' or 'workspace: copy'.")
        if self.caches:
            check_caches(self.caches, self.workspace, container=self.container is not None)

    def _check_cache_keys(self) -> None:
        if self.trust_inputs and not self.inputs and self.cache is not False:
            raise ValueError("'trust_inputs' vouches for 'inputs', but it has none. List them, or remove it.")
        if "PYTEST_ADDOPTS" in self.ignore_env:
            raise ValueError("PYTEST_ADDOPTS can select tests, so the cache key needs it. Take it out of 'ignore_env'.")

    def _check_trial_keys(self) -> None:
        if self.repeat > MAX_TRIALS:
            raise ValueError(
                f"'repeat' is {self.repeat:,}, and each trial keeps a folder. Give at most {MAX_TRIALS:,}."
            )
        if self.budget is None:
            return
        if (self.budget.tokens or self.budget.cost_usd) and not self.is_graded:
            raise ValueError("it has no transcript that could count tokens or cost, so 'budget' can limit only 'time'.")
        for model_user in (self.agent, self.judge):
            if self.budget.cost_usd and model_user and model_user.vendor in _VENDORS_WITHOUT_COST:
                raise ValueError(
                    f"{model_user.vendor} reports no cost, so 'budget.cost_usd' cannot hold. Use 'tokens'."
                )

    @property
    def workspace_kind(self) -> Literal["checkout", "copy", "sandbox"]:
        """Where the job works. Without a `workspace` key, it gets a copy only if another key needs one."""
        if self.workspace:
            return self.workspace
        if self.patches or self.container or any(map(in_project, self.caches)) or self._isolates_agent:
            return "copy"
        return "checkout"

    @property
    def has_empty_home(self) -> bool:
        """Whether the job gets a new, empty home folder on the host, so that the user's settings stay out."""
        return not self.container and (self.workspace == "sandbox" or self._isolates_agent)

    @property
    def _isolates_agent(self) -> bool:
        """Whether the job repeats an agent or says what the agent gets, so that nothing else may reach it."""
        agent = self.agent
        return bool(agent and (agent.skills or agent.mcp or agent.deny or self.repeat > 1))

    @property
    def uses_only_listed_files(self) -> bool:
        """Whether the job's keys list each project file that it can use. An MCP server may come from the checkout."""
        starts_servers = bool(self.agent and any(server.command for server in self.agent.mcp.values()))
        return self.workspace == "sandbox" and not starts_servers

    @property
    def starts_afresh(self) -> bool:
        """Whether a retry gets new files and a new home, as far as the job has its own, and runs `setup` again."""
        return self.workspace == "sandbox" or bool(
            self.agent and (self.workspace_kind == "copy" or self.has_empty_home)
        )

    @property
    def assertion_paths(self) -> list[str]:
        """The assertion files and folders of the whole job and of its turns."""
        paths = list(self.assertions.path) if self.assertions else []
        for turn in self.agent.turns if self.agent else ():
            paths += turn.assertions
        return paths

    @property
    def is_graded(self) -> bool:
        """Whether assertion files or a judge decide the job's outcome."""
        return bool(self.judge or self.assertion_paths)

    @property
    def uses_acp(self) -> bool:
        """Whether the agent or the judge runs under Lanes' ACP client, which needs the extra `acp`."""
        return any(model_user and model_user.vendor == "acp" for model_user in (self.agent, self.judge))

    @property
    def keeps_own_processes(self) -> bool:
        """Whether `keep_processes` names more than the shared daemons. An observed process cannot outlive its job."""
        return not set(self.keep_processes).issubset(SHARED_DAEMONS)

    @property
    def is_cached(self) -> bool:
        """Whether the job uses the result cache. Without a `cache` key, it does if it has `inputs`."""
        return bool(self.inputs) if self.cache is None else self.cache

    @property
    def isolated(self) -> bool:
        """Whether the job is in a container or a sandbox, where it inherits only a few environment variables."""
        return bool(self.container or self.workspace == "sandbox")
