"""Finds and loads runners, reporters, publishers and agent vendors, and reports their failures as `PluginError`.

Packages register these as entry points. Lanes registers its own in the same groups, and repeats them in `BUILTINS`.
A run that names only built-in ones therefore never imports `importlib.metadata` or searches the installed packages.
"""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol

from msgspec import Struct

from lanes.errors import Interruption, JobError, LanesError, UsageError, suggest
from lanes.text import without_full_stop

if TYPE_CHECKING:
    from lanes.secrets.masker import Masker

PluginKind = Literal["runner", "reporter", "publisher", "agent"]

LANES_DISTRIBUTION = "nox-lanes"

# A test keeps this table equal to the entry points in pyproject.toml.
BUILTINS: dict[PluginKind, dict[str, str]] = {
    "runner": {"pytest": "lanes.runners.pytest.pytest_runner:PytestRunner"},
    "reporter": {
        "terminal": "lanes.app.builtin_reporters:create_terminal_reporter",
        "github": "lanes.app.builtin_reporters:create_github_reporter",
        "teamcity": "lanes.app.builtin_reporters:create_teamcity_reporter",
    },
    "publisher": {
        "file": "lanes.publish.folder_publisher:FolderPublisher",
        "http": "lanes.publish.http_publisher:HttpPublisher",
        "https": "lanes.publish.http_publisher:HttpPublisher",
        "s3": "lanes.publish.s3_publisher:S3Publisher",
    },
    "agent": {
        "claude": "lanes.trajectory.agents.builtin.claude_code:ClaudeCode",
        "codex": "lanes.trajectory.agents.builtin.codex_cli:CodexCli",
        "gemini": "lanes.trajectory.agents.builtin.gemini_cli:GeminiCli",
        "cursor": "lanes.trajectory.agents.builtin.cursor_agent:CursorAgent",
        "acp": "lanes.trajectory.acp.vendor:AcpAgent",
    },
}


class PluginError(JobError):
    """A plugin failed or broke its protocol. The message names the plugin and the package that provides it."""


class JobSupervision(Protocol):
    """The running job's masker, log and time limit, which apply to every plugin call that its slot makes."""

    @property
    def masker(self) -> "Masker": ...

    @property
    def write_to_log(self) -> Callable[[bytes], None]: ...

    def limit(self, call: str) -> AbstractContextManager[None]:
        """Interrupt the block at the job's time limit or at a stop. `call` describes the block for messages."""


_supervision: JobSupervision | None = None


def supervise_plugins(supervision: JobSupervision | None) -> None:
    """Make all later plugin calls in this process part of a job, or with None, part of no job."""
    global _supervision
    _supervision = supervision


class Plugin(Struct, frozen=True):
    """One entry point. Its code is not imported until `load` or `create` is called."""

    kind: PluginKind
    name: str
    target: str  # The entry point's value, as "module:attribute".
    distribution: str = LANES_DISTRIBUTION
    version: str = ""

    def __str__(self) -> str:
        return f"the {self.kind} plugin {self.name!r} (from {self.package})"

    @property
    def package(self) -> str:
        """The name and the version of the distribution that provides the plugin."""
        return f"{self.distribution} {self.version}".strip()

    @property
    def is_builtin(self) -> bool:
        return self.name in BUILTINS[self.kind]

    def load(self) -> Any:
        """Import and return the class or function that the entry point names.

        Outside a job, what the import prints is discarded, because the config's secrets may not be known yet.
        """
        module, _, attributes = self.target.partition(":")
        with self.guard("its import"):
            factory = import_module(module)
            for attribute in filter(None, attributes.split(".")):
                factory = getattr(factory, attribute)
        if not callable(factory):
            raise self.error(f"points to {self.target}, which is neither a class nor a function")
        return factory

    def create(self, *arguments: object, methods: Iterable[str]) -> Any:
        """Call the entry point with `arguments`, and return the result after checking that it has `methods`."""
        factory = self.load()
        with self.guard("its constructor"):
            instance = factory(*arguments)
            missing = [name for name in methods if not _implements(instance, name)]
        if missing:
            raise self.error(f"gave an object of type {type(instance).__name__}, which has no method {missing[0]!r}")
        return instance

    @contextmanager
    def guard(self, action: str, passing: tuple[type[BaseException], ...] = ()) -> Iterator[None]:
        """Run plugin code with its output masked, and in a job, under the job's time limit.

        Any exception or exit becomes a `PluginError` that names the plugin and `action`, except Lanes' own
        interruptions and the types in `passing`. For a built-in plugin, this does nothing.
        """
        if self.is_builtin:
            yield
            return
        limit = _supervision.limit(f"{self} was in {action}") if _supervision else nullcontext()
        with self.masked_output(None), _os_exit_as_exception(), limit:
            try:
                yield
            except BaseException as error:
                if isinstance(error, (PluginError, Interruption, *passing)) or _may_be_ctrl_c(error):
                    raise
                raise self.error(f"failed in {action}: {_describe(error)}") from error

    def masked_output(self, masker: "Masker | None") -> AbstractContextManager[None]:
        """Return a context manager that masks all output of the plugin's calls in its block.

        In a job, the output goes to the job's log. Elsewhere it goes to the console, or without a masker, nowhere.
        """
        from lanes.plugin_output import masked_output

        if _supervision:
            return masked_output(_supervision.masker, _supervision.write_to_log)
        return masked_output(masker)

    def call(self, instance: object, method: str, *arguments: object) -> None:
        """Call a method of the plugin's `instance`. Raise `PluginError` if it returns anything but None.

        A returned value means that the work may not have been done, as with `async def` or `return False`. Exceptions
        are handled by `guard`.
        """
        with self.guard(method):
            returned = getattr(instance, method)(*arguments)
        if returned is not None:
            raise self.error(f"returned a value of type {type(returned).__name__} from {method}, instead of None")

    def error(self, problem: str) -> PluginError:
        """Return the error for `problem`, which is a phrase such as "returned no command"."""
        return PluginError(f"{self} {problem}")


def find_plugin(kind: PluginKind, name: str) -> Plugin:
    """Return the plugin with this name, or raise `UsageError` unless exactly one package provides it.

    A built-in name always gives the built-in plugin, so installing a package cannot change what a config means.
    """
    if name in BUILTINS[kind]:
        return Plugin(kind, name, BUILTINS[kind][name])
    matching = [plugin for plugin in _installed_plugins(kind) if plugin.name == name]
    if not matching:
        hint = suggest(name, plugin_names(kind), always_list=True)
        raise UsageError(f"no {kind} named {name!r} is installed. {hint} For another, install its plugin beside Lanes.")
    if len(matching) > 1:
        packages = " and ".join(sorted(plugin.package for plugin in matching))
        raise UsageError(f"the {kind} name {name!r} is claimed by {packages}. Uninstall all but one of them.")
    return matching[0]


def require_plugin(kind: PluginKind, name: str) -> None:
    """Raise `UsageError` unless the named plugin can be imported. Call this before any job starts."""
    if name in BUILTINS[kind]:
        return
    try:
        find_plugin(kind, name).load()
    except PluginError as error:
        raise UsageError(f"{error}. Repair or reinstall that package.") from None


def plugin_names(kind: PluginKind) -> list[str]:
    """Return the sorted names of all plugins of one kind. This searches the installed packages."""
    installed = {plugin.name for plugin in _installed_plugins(kind)}
    return sorted(installed.union(BUILTINS[kind]))


def has_searched_for_plugins() -> bool:
    """Return whether this process has searched the installed packages, and so may have run a plugin's code."""
    return _installed_plugins.cache_info().currsize > 0


@cache
def _installed_plugins(kind: PluginKind) -> list[Plugin]:
    from importlib.metadata import entry_points

    plugins = []
    for entry in entry_points(group=f"lanes.{kind}s"):
        assert entry.dist is not None
        target = entry.value.partition("[")[0].replace(" ", "")  # A value may end in a list of extras.
        plugins.append(Plugin(kind, entry.name, target, entry.dist.name, entry.dist.version))
    return plugins


def _implements(instance: object, name: str) -> bool:
    """Return whether the instance has this method, other than as the empty one of a protocol that it inherits."""
    method = getattr(instance, name, None)
    return callable(method) and not getattr(method, "__isabstractmethod__", False)


class _OsExitCalled(BaseException):
    """A plugin has called `os._exit`. The argument is the exit code."""


@contextmanager
def _os_exit_as_exception() -> Iterator[None]:
    """Make `os._exit` raise in this process, where `os._exit(0)` would end an unfinished run with success."""
    real_exit = os._exit
    pid = os.getpid()

    def exit_or_raise(status: int) -> NoReturn:
        if os.getpid() != pid:  # A forked child has to end in this way.
            real_exit(status)
        raise _OsExitCalled(status)

    os._exit = exit_or_raise
    try:
        yield
    finally:
        os._exit = real_exit


def _may_be_ctrl_c(error: BaseException) -> bool:
    """Return whether Ctrl-C can have caused the exception. During a run it cannot, because Lanes handles SIGINT."""
    return isinstance(error, KeyboardInterrupt) and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _describe(error: BaseException) -> str:
    if isinstance(error, _OsExitCalled):
        return f"it called os._exit({error})"
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    if isinstance(error, LanesError):
        return without_full_stop(str(error))
    if not str(error):
        return type(error).__name__
    return f"{type(error).__name__}: {error}"
