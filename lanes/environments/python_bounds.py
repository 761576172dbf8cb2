"""Applies the upper bound in a package's `Requires-Python`, which pip enforces and uv ignores.

See https://docs.astral.sh/uv/pip/compatibility/#requires-python-upper-bounds
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lanes.environments.resolution import metadata_folders


def excludes_python(metadata: bytes, venv: Path) -> bool:
    """Return whether a package with this metadata does not support the environment's Python."""
    bound = re.search(rb"(?im)^requires-python:(.*(?:<|[!~=]=).*)", metadata)
    if bound is None:
        return False
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    version = re.search(rb"(?m)^version(?:_info)? *= *(\d+\.\d+\.\d+)", (venv / "pyvenv.cfg").read_bytes())
    with suppress(InvalidSpecifier):  # pip passes over such a bound too.
        return version is not None and version[1].decode() not in SpecifierSet(bound[1].decode("latin-1"))
    return False


def unsupported_packages(names: Iterable[str], venv: Path) -> list[str]:
    """Return those of the named packages that are installed, and do not support the environment's Python."""
    folders = metadata_folders(venv)
    installed = sorted(folders.keys() & names)
    return [name for name in installed if excludes_python((folders[name] / "METADATA").read_bytes(), venv)]
