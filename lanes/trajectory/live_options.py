"""Defines the options that a command line or a job sets for all of its live checks."""

import shlex
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.scalars import duration
from lanes.errors import UsageError
from lanes.trajectory.assertion_files import Assertion
from lanes.trajectory.live_check_spec import Server

DEFAULT_TIMEOUT = 30.0


class LiveOptions(Struct, frozen=True, kw_only=True):
    """The server command, fixture folder and default timeout that a set of live checks shares."""

    argv: list[str]  # Unless it is empty, this replaces each file's `command` and `args`.
    fixture: str | None  # An absolute path.
    timeout: float  # This applies to each file that sets no timeout itself.

    @classmethod
    def parse(cls, base: Path, server: str | None, fixture: str | None, timeout: float | None) -> Self:
        """Build the options from what the user wrote. Raise `UsageError` for a bad server command or fixture."""
        try:
            argv = shlex.split(server or "")
        except ValueError:
            raise UsageError(f"the server's command line has an open quote: {server}") from None
        if server is not None and not argv:
            raise UsageError("the server's command line is empty.")
        if fixture is not None:
            if not fixture or not (base / fixture).is_dir():
                raise UsageError(f"the fixture {fixture!r} is not a folder in {base}.")
            fixture = str((base / fixture).resolve())
        return cls(argv=argv, fixture=fixture, timeout=timeout or DEFAULT_TIMEOUT)

    def apply_to(self, server: Server) -> Server:
        """Return the server's settings with the command from these options, if they have one."""
        if not self.argv:
            return server
        return replace(server, command=self.argv[0], args=self.argv[1:])


class LiveCheckBatch(Struct):
    """The live checks that a job passes to its `mcp.check_process` subprocess."""

    assertions: list[Assertion]
    options: LiveOptions


def parse_timeout_flag(text: str | None) -> float | None:
    """Return the seconds that `--timeout` gives, or None if the flag is absent."""
    if text is None:
        return None
    try:
        return duration(text)
    except ValueError as error:
        raise UsageError(f"--timeout must be {error}, not {text!r}.") from None
