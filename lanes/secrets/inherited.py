"""Variables that nobody declared, but that look like credentials."""

import os
import re
from collections.abc import Iterator, Mapping

from lanes.secrets.forms import SHORTEST_PART

_ENDINGS = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY")
_LAST_WORDS = {"KEY", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION"}
_DESCRIPTIONS = {"FILE", "PATH", "DIR", "URL", "URI", "NAME", "USER", "USERNAME", "TYPE", "ID", "HELPER", "STORE"}
_SETTINGS = {"disabled", "required", "optional", "password", "postgres"}


def credentials(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        if _names_a_credential(name) and not _is_harmless(value):
            yield value
        elif "://" in value and "@" in value:
            passwords = re.findall(r"://[^/:@\s]*:([^/@\s]+)@", value)
            yield from (password for password in passwords if not _is_harmless(password))


def _names_a_credential(name: str) -> bool:
    words = name.upper().replace(".", "_").split("_")
    if words[-1] in _DESCRIPTIONS:
        return False
    return any(word.endswith(_ENDINGS) for word in words) or (len(words) > 1 and words[-1] in _LAST_WORDS)


def _is_harmless(value: str) -> bool:
    if len(value.strip()) < SHORTEST_PART or value.lower() in _SETTINGS:
        return True
    # A base64 key may start with a slash too, but not with a folder that exists.
    return value.startswith(("~/", "./", "../")) or (
        value[0] == "/" and os.path.exists("/" + (value.split("/")[1] or "?"))
    )
