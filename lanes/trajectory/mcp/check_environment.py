"""Sets up and removes what one live check needs: a copy of the fixture folder and a fresh server."""

import os
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from lanes.errors import LanesError
from lanes.system.filesystem import remove_tree
from lanes.trajectory.json_values import Json
from lanes.trajectory.live_check_spec import PLACEHOLDER, Server
from lanes.trajectory.mcp import server_container
from lanes.trajectory.mcp.deferred_signals import DeferredSignals
from lanes.trajectory.mcp.server_process import ServerProcess


class CheckEnvironment:
    """A context manager that holds one live check's fixture copy, server process and `{{variables}}`.

    Entering copies the fixture and starts a stdio server. Leaving stops the server and removes the copy, even if Lanes
    is ended by SIGINT, SIGTERM or SIGHUP. `seconds` is the check's time limit.
    """

    def __init__(self, server: Server, fixture: str | None, seconds: float) -> None:
        self.server = server
        self.seconds = seconds
        self.variables: dict[str, str] = {}
        self.process: ServerProcess | None = None
        self._fixture = Path(fixture) if fixture else None
        self._container: server_container.ServerContainer | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._signals = DeferredSignals()
        self._cleanup.callback(self._signals.release)
        try:
            if self._fixture:
                self._fixture = self._copy_fixture(self._fixture)
                self.variables["fixture"] = str(self._fixture)
            if self.server.transport == "stdio":
                self._start_server()
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._signals.unwinding = True
        with self._cleanup:
            if self.process:
                self.process.end(patient=kind is None)

    def substitute(self, value: Json) -> Json:
        """Return a copy of `value` in whose strings each `{{name}}` is replaced by that variable.

        An unknown name is left as it is, because a tool's argument may itself be a template.
        """
        if isinstance(value, dict):
            return {key: self.substitute(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.substitute(item) for item in value]
        if isinstance(value, str):
            return PLACEHOLDER.sub(self._value_of, value)
        return value

    def resolve_file(self, path: str) -> Path:
        """Return where on the host to read the file that an expectation such as `file_contains` names.

        If the server runs in a container, this first copies the fixture back out of the container.
        """
        for name in PLACEHOLDER.findall(path):
            if name != "fixture" and name not in self.variables:
                raise LanesError(f"the path {path} uses {{{{{name}}}}}, which no setup step captures.")
        file = Path(self.substitute(path))
        if not self._container:
            return file
        if not (self._fixture and file.is_relative_to(server_container.FIXTURE)):
            raise LanesError(
                f"of a server in a container, only files below {{{{fixture}}}} can be checked, not {path}."
            )
        self._container.fetch(self._fixture)
        return self._fixture / file.relative_to(server_container.FIXTURE)

    def server_output(self) -> str:
        """Return the end of the server's stderr, and of any stdout that was not MCP, under headings."""
        if self.process is None:
            return ""
        streams = {"stdout, where only MCP messages belong": self.process.stray_output, "stderr": self.process.stderr}
        return "\n".join(f"The server's {name}:\n{tail}" for name, tail in streams.items() if str(tail))

    def _value_of(self, placeholder: re.Match[str]) -> str:
        if placeholder[1] == "fixture" and not self._fixture:
            raise LanesError("it uses {{fixture}}, but no fixture folder was given.")
        return self.variables.get(placeholder[1], placeholder[0])

    def _copy_fixture(self, fixture: Path) -> Path:
        """Copy the fixture to a temporary folder, so that the server cannot change the original. Return the copy."""
        from lanes.workspace.project_copy import copy_folder

        scratch = Path(tempfile.mkdtemp(prefix="lanes-fixture-")).resolve()
        self._cleanup.callback(remove_tree, scratch)
        copy = scratch / fixture.name
        try:
            copy_folder(fixture, copy)
        except OSError as error:
            raise LanesError(f"cannot copy the fixture {fixture}: {error}") from None
        return copy

    def _start_server(self) -> None:
        """Start the stdio server, on the host or in a new container."""
        server = self.server
        if not server.command and not server.docker:
            raise LanesError("it names no server. Give it 'server: {command: ...}', or name one for all files.")
        if server.docker and self._fixture:
            self.variables["fixture"] = server_container.FIXTURE
        argv = self.substitute(server.args or [])
        if server.command:
            argv.insert(0, self.substitute(server.command))
        env = {str(name): expand_env_variables(self.substitute(value)) for name, value in server.env.items()}
        if server.docker:
            self._container = server_container.ServerContainer(self.seconds)
            self._cleanup.callback(self._container.remove)
            argv = self._container.create(server.docker, argv, env, self._fixture)
            env = {}  # The variables are set in the container, so the command that attaches to it needs none.
        self.process = ServerProcess(argv, {**os.environ, **env})


def expand_env_variables(text: str) -> str:
    """Replace `${NAME}` and `$NAME` by that environment variable, or by nothing if it is not set."""
    return re.sub(r"\$\{(\w+)\}|\$([A-Za-z_]\w*)", lambda match: os.environ.get(match[1] or match[2], ""), text)
