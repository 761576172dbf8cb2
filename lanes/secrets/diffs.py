"""Masks a diff: the run's secrets, and any uncommitted value that looks like a credential."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lanes.secrets.committed import committed_values
from lanes.secrets.detect_credentials import credentials_in, url_credentials
from lanes.secrets.encodings import MIN_FRAGMENT_LENGTH
from lanes.secrets.masker import Masker

# This matches `NAME=value` or `name: value`, as in .env, .npmrc, INI, YAML, TOML, JSON and source files.
_SETTING = r"""(?<![\w.-])([\w.-]+)["']?([ \t]*[=:][ \t]*)(?=("[^"]*"|'[^']*'|[^\s"']+))"""
_DOTENV_FILE = r"/(\.env(\.[^/]*|rc)?|[^/]*\.env)\W*$"
_PRIVATE_KEY = r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(.*?)(?:-----END|\n@@|\Z)"


def mask_diff(diff: bytes, masker: Masker, root: Path) -> bytes:
    """Return the diff with the masker's secrets masked, and also any other value that looks like a credential.

    Such another value stays visible if a file of the `HEAD` commit holds it, because it is then no secret.
    """
    candidates = set(_credentials(os.fsdecode(diff)))
    confidential = candidates - committed_values(candidates, root, "HEAD")
    return Masker([*masker.variables, *confidential]).mask(diff)


def _credentials(diff: str) -> Iterator[str]:
    """Yield the values in a diff that look like credentials: in URLs, in settings, and in private keys."""
    in_dotenv_file = False
    for line in diff.splitlines():
        if line.startswith("diff --git "):
            in_dotenv_file = bool(re.search(_DOTENV_FILE, line))
            continue
        yield from url_credentials(line)
        for name, separator, written in re.findall(_SETTING, line[1:]):
            value = written.strip("\"'")
            if in_dotenv_file and line[0] not in "+-" and len(value) >= MIN_FRAGMENT_LENGTH:
                # Any value in a .env file may be a secret, and this line is only context, so masking it loses nothing.
                yield value
            elif in_dotenv_file or not _is_code(separator, written):
                yield from credentials_in(name, value)
    for body in re.findall(_PRIVATE_KEY, diff):
        yield from re.findall(r"[A-Za-z0-9+/=]{16,}", body)


def _is_code(separator: str, value: str) -> bool:
    """Return whether a value is an expression, as in `token = read_token()`, `token = self.token` or `A=$B`."""
    if value.startswith(("'", '"')):
        return False
    is_attribute = separator != "=" and re.fullmatch(r"[A-Za-z_]+(\.[A-Za-z_]+)+,?", value)
    return bool(is_attribute or re.match(r"[$({\[]|[\w.]+[(\[]", value))
