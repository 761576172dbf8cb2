"""Defines a job's Python, and the interpreter that this machine has for it."""

from typing import Literal

from msgspec import Struct

from lanes.config.python_version import PythonVersion, parse_python


class Interpreter(Struct, frozen=True, kw_only=True):
    """A Python interpreter on this machine, as it describes itself."""

    executable: str
    version: PythonVersion
    prefix: str  # The folder of its installation, or of its virtual environment.
    base_prefix: str  # The folder of its installation, even in a virtual environment.
    scripts: str  # The folder in which its pip installs programs.

    @property
    def is_virtual(self) -> bool:
        """Whether it is the Python of a virtual environment."""
        return self.prefix != self.base_prefix


class JobPython(Struct, frozen=True):
    """The Python that a job is for."""

    text: str  # A version or a path, as it was written.
    source: Literal["key", "nox", "tox"]  # The job's `python` key, or the definition of its session or environment.
    # This is None if the interpreter is missing, is in a container, or is left for Nox or tox to find.
    interpreter: Interpreter | None = None

    @property
    def version(self) -> PythonVersion | None:
        """The version that was asked for. For a path, it is that of the interpreter, if there is one."""
        return parse_python(self.text) or (self.interpreter.version if self.interpreter else None)

    @property
    def request(self) -> str:
        """The spelling that uv and Nox understand: a version such as "3.12", or an absolute path."""
        if version := parse_python(self.text):
            return version.request
        return self.interpreter.executable if self.interpreter else self.text
