"""Keeps Python from running the bytecode of a file's earlier content."""

from contextlib import suppress
from glob import escape
from pathlib import Path


def delete_bytecode(source: Path) -> None:
    """Delete a module's bytecode. Python would use it for a new file of the same size from the same second."""
    for path in (source.parent / "__pycache__").glob(f"{escape(source.stem)}.*.pyc"):
        with suppress(OSError):  # Another process may have been first, or the folder may be read-only.
            path.unlink()
