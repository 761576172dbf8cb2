"""Packs the source of Lanes for a container, so that a noxfile or a tasks.py there can `import lanes`."""

import io
import zipfile
from pathlib import Path

import lanes

_IMPORTERS = ("noxfile.py", "tasks.py", "tasks/__init__.py")


def is_needed(root: Path) -> bool:
    """Return whether `root` has a noxfile.py, a tasks.py or a `tasks` package, any of which may import Lanes."""
    return any((root / name).is_file() for name in _IMPORTERS)


def zipped() -> bytes:
    """Return the package as a zip file for PYTHONPATH. One file is much quicker to upload than a tree."""
    package = Path(lanes.__file__).parent
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as sources:
        for source in package.rglob("*.py"):
            sources.write(source, source.relative_to(package.parent))
    return archive.getvalue()
