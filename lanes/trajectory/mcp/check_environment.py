"""What one check has to itself: a copy of the fixture, a fresh server and the values that it captures."""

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
                self._fixture = self._copy(self._fixture)
                self.variables["fixture"] = str(self._fixture)
            if self.server.transport == "stdio":
                self._start()
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._signals.unwinding = True
        with self._cleanup:
            if self.process:
                self.process.end(patient=kind is None)

    def fill(self, value: Json) -> Json:
        """With `{{name}}` replaced in every text. An unknown name stays, because a tool may take a template."""
        if isinstance(value, dict):
            return {key: self.fill(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.fill(item) for item in value]
        return PLACEHOLDER.sub(self._value_of, value) if isinstance(value, str) else value

    def file(self, path: str) -> Path:
        """A file to check, as it is now."""
        if unknown := [name for name in PLACEHOLDER.findall(path) if name not in (*self.variables, "fixture")]:
            raise LanesError(f"the path {path} uses {{{{{unknown[0]}}}}}, which no setup step captures.")
        file = Path(self.fill(path))
        if not self._container:
            return file
        if not (self._fixture and file.is_relative_to(server_container.FIXTURE)):
            raise LanesError(
                f"of a server in a container, only files below {{{{fixture}}}} can be checked, not {path}."
            )
        self._container.fetch(self._fixture)
        return self._fixture / file.relative_to(server_container.FIXTURE)

    def server_output(self) -> str:
        if self.process is None:
            return ""
        streams = {"stdout, where only MCP messages belong": self.process.stray_output, "stderr": self.process.stderr}
        return "\n".join(f"The server's {name}:\n{tail}" for name, tail in streams.items() if str(tail))

    def _value_of(self, placeholder: re.Match[str]) -> str:
        if placeholder[1] == "fixture" and not self._fixture:
            raise LanesError("it uses {{fixture}}, but no fixture folder was given.")
        return self.variables.get(placeholder[1], placeholder[0])

    def _copy(self, fixture: Path) -> Path:
        from lanes.workspace.project_copy import copy_folder

        scratch = Path(tempfile.mkdtemp(prefix="lanes-fixture-")).resolve()
        self._cleanup.callback(remove_tree, scratch)
        copy = scratch / fixture.name
        try:
            copy_folder(fixture, copy)
        except OSError as error:
            raise LanesError(f"cannot copy the fixture {fixture}: {error}") from None
        return copy

    def _start(self) -> None:
        server = self.server
        if not server.command and not server.docker:
            raise LanesError("it names no server. Give it 'server: {command: ...}', or name one for all files.")
        if server.docker and self._fixture:
            self.variables["fixture"] = server_container.FIXTURE
        argv = self.fill([*([server.command] if server.command else []), *(server.args or ())])
        env = {str(name): expanded(self.fill(value)) for name, value in server.env.items()}
        if server.docker:
            self._container = server_container.ServerContainer(self.seconds)
            self._cleanup.callback(self._container.remove)
            argv, env = self._container.create(server.docker, argv, env, self._fixture), {}
        self.process = ServerProcess(argv, {**os.environ, **env})


def expanded(text: str) -> str:
    """With `${NAME}` and `$NAME` replaced from the environment, as a shell would."""
    return re.sub(r"\$\{(\w+)\}|\$([A-Za-z_]\w*)", lambda found: os.environ.get(found[1] or found[2], ""), text)
