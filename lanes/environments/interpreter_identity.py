"""Tells whether a Python interpreter is the one that an environment or a wheel was made with."""

import os
from functools import cache
from pathlib import Path

from lanes.system.file_status import file_signature, hash_file
from lanes.system.inherited_variables import is_on
from lanes.system.value_digest import digest_of


def identity_of(python: Path) -> str:
    """Return a text that changes when the interpreter at this real path is replaced.

    On CI, the environment may come from another machine, where the same interpreter had another inode and other times.
    So the content counts there, although reading it takes longer.
    """
    signature = file_signature(python.stat()).hex()
    return _digest_of_content(python, signature) if is_on(os.environ.get("CI")) else signature


@cache
def _digest_of_content(python: Path, _signature: str) -> str:
    """Return a digest of the program and of its shared library, which in many builds holds nearly all the code."""
    folder = python.parent.parent / "lib"
    libraries = [*folder.glob("libpython*.so*"), *folder.glob("libpython*.dylib")]
    files = {os.path.realpath(path) for path in (python, *libraries) if path.is_file()}
    return digest_of(sorted(map(hash_file, files)))
