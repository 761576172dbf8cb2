"""Recognises credentials that nobody declared, by the name of their variable or by their place in a URL."""

import os
import re
from collections.abc import Iterator, Mapping

from lanes.secrets.encodings import SHORTEST_PART

_ENDINGS = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY")
_LAST_WORDS = {"KEY", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION"}
_DESCRIPTIONS = {"FILE", "PATH", "DIR", "URL", "URI", "NAME", "USER", "USERNAME", "TYPE", "ID", "HELPER", "STORE"}
_SETTINGS = {"disabled", "required", "optional", "password", "postgres", "x-oauth-basic"}
_SHORTEST_TOKEN = 16


def credentials(environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the values, and the parts of values, that look like credentials."""
    for name, value in environ.items():
        yield from credentials_in(name, value)


def credentials_in(name: str, value: str) -> Iterator[str]:
    """Yield the credentials that one variable holds."""
    if _names_a_credential(name) and not _is_harmless(value):
        yield value
    if "WEBHOOK" in name.upper() and (token := re.fullmatch(r"https?://.*/([\w-]+)/?", value)):
        yield from filter(_looks_like_a_token, [token[1]])  # as in Slack's and Discord's
    # The user of a Sentry DSN is a public key, which builds are meant to embed.
    yield from url_credentials(value, user_is_public=name.endswith("SENTRY_DSN"))


def url_credentials(text: str, user_is_public: bool = False) -> Iterator[str]:
    """Yield the passwords and tokens of the URLs in `text`, both as they are written and decoded."""
    if "://" not in text:
        return
    found = []
    for user, password in re.findall(r"://([^/:@\s]*)(?::([^/\s]*))?@", text):
        found.append(password)
        if not user_is_public and _looks_like_a_token(user):
            found.append(user)
    for parameter, value in re.findall(r"[?&;]([\w.-]+)=([^&;#\s\"']+)", text):
        if _names_a_credential(parameter):
            found.append(value)
    for credential in found:
        if not _is_harmless(credential):
            yield credential
            yield from _decoded(credential)


def _decoded(credential: str) -> Iterator[str]:
    if "%" in credential:
        from urllib.parse import unquote

        if not _is_harmless(decoded := unquote(credential, errors="surrogateescape")):
            yield decoded


def _looks_like_a_token(user: str) -> bool:
    """Tell a token from an account's name, such as `git` or `application_user_1`, by a long random-looking word."""
    if "%40" in user:  # an email address
        return False
    words = re.findall(r"[A-Za-z0-9]+", user)
    changes_of_kind = sum(len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)) - 1 for word in words)
    longest_word = max(map(len, words), default=0)
    is_lowercase_name = re.fullmatch(r"[a-z._-]{,31}", user)
    return len(user) >= _SHORTEST_TOKEN and not is_lowercase_name and (changes_of_kind >= 4 or longest_word >= 20)


def _names_a_credential(name: str) -> bool:
    words = name.upper().replace(".", "_").replace("-", "_").split("_")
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
