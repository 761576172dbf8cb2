"""What a command line or a job sets for all of its live checks."""

import shlex
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.scalars import duration
from lanes.errors import UsageError
from lanes.trajectory.assertion_files import Assertion
from lanes.trajectory.mcp.check_spec import Server

DEFAULT_TIMEOUT = 30.0


class LiveOptions(Struct, frozen=True, kw_only=True):
    argv: list[str]  # replaces each file's `command` and `args`, unless it is empty
    fixture: str | None
    timeout: float  # of a file that has none

    @classmethod
    def checked(cls, base: Path, server: str | None, fixture: str | None, timeout: float | None) -> Self:
        try:
            argv = shlex.split(server or "")
        except ValueError:
            raise UsageError(f"the server's command line has an open quote: {server}") from None
        if server is not None and not argv:
            raise UsageError("the server's command line is empty.")
        if fixture is not None and not (fixture and (base / fixture).is_dir()):
            raise UsageError(f"the fixture {fixture!r} is not a folder in {base}.")
        return cls(argv=argv, fixture=fixture and str((base / fixture).resolve()), timeout=timeout or DEFAULT_TIMEOUT)

    def applied_to(self, server: Server) -> Server:
        return replace(server, command=self.argv[0], args=self.argv[1:]) if self.argv else server


class Order(Struct):
    """What a job asks of `live.worker`."""

    assertions: list[Assertion]
    options: LiveOptions


def timeout_flag(text: str | None) -> float | None:
    try:
        return None if text is None else duration(text)
    except ValueError as error:
        raise UsageError(f"--timeout must be {error}, not {text!r}.") from None
