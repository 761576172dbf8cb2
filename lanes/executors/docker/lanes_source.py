"""Lanes's own source, so that `import lanes` works in a noxfile or a tasks.py where Lanes is not installed."""

import io
import zipfile
from pathlib import Path

import lanes

_IMPORTERS = ("noxfile.py", "tasks.py", "tasks/__init__.py")


def is_needed(root: Path) -> bool:
    return any((root / name).is_file() for name in _IMPORTERS)


def zipped() -> bytes:
    """One file is much quicker to copy in than a tree."""
    package, archive = Path(lanes.__file__).parent, io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as sources:
        for source in package.rglob("*.py"):
            sources.write(source, source.relative_to(package.parent))
    return archive.getvalue()
