"""Recognises credentials that nobody declared, by the name of their variable or by their place in a URL."""

import os
import re
from collections.abc import Iterator, Mapping

from lanes.secrets.encodings import MIN_FRAGMENT_LENGTH

# A name stands for a credential if any of its words ends like this, as in GITHUB_TOKEN or PGPASSWORD.
_CREDENTIAL_SUFFIXES = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY")
# These words count only at the end of a longer name, as in API_KEY.
_CREDENTIAL_LAST_WORDS = {"KEY", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION"}
# A name that ends in one of these words only describes a credential, as TOKEN_FILE does.
_HARMLESS_LAST_WORDS = {
    "FILE",
    "PATH",
    "DIR",
    "URL",
    "URI",
    "NAME",
    "USER",
    "USERNAME",
    "TYPE",
    "ID",
    "HELPER",
    "STORE",
}
_HARMLESS_VALUES = {"disabled", "required", "optional", "password", "postgres", "x-oauth-basic"}
_MIN_TOKEN_LENGTH = 16


def credentials(environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the values, and the parts of values, that look like credentials."""
    for name, value in environ.items():
        yield from credentials_in(name, value)


def credentials_in(name: str, value: str) -> Iterator[str]:
    """Yield what looks like a credential in one variable.

    That is the whole value if the name is like `API_TOKEN`, the token at the end of a webhook's URL, and any password
    or token inside a URL.
    """
    if _names_a_credential(name) and not _is_harmless(value):
        yield value
    if "WEBHOOK" in name.upper():
        # The last segment of a webhook's URL is its token, as with Slack and Discord.
        url = re.fullmatch(r"https?://.*/([\w-]+)/?", value)
        if url and _looks_like_a_token(url[1]):
            yield url[1]
    # The user of a Sentry DSN is a public key, which builds are meant to embed.
    yield from url_credentials(value, user_is_public=name.endswith("SENTRY_DSN"))


def url_credentials(text: str, user_is_public: bool = False) -> Iterator[str]:
    """Yield the passwords and tokens of the URLs in `text`, both as they are written and decoded."""
    if "://" not in text:
        return
    candidates = []
    for user, password in re.findall(r"://([^/:@\s]*)(?::([^/\s]*))?@", text):
        candidates.append(password)
        if not user_is_public and _looks_like_a_token(user):
            candidates.append(user)
    for parameter, value in re.findall(r"[?&;]([\w.-]+)=([^&;#\s\"']+)", text):
        if _names_a_credential(parameter):
            candidates.append(value)
    for credential in candidates:
        if not _is_harmless(credential):
            yield credential
            yield from _decoded(credential)


def _decoded(credential: str) -> Iterator[str]:
    """Yield the credential without its percent-encoding, if it has any."""
    if "%" in credential:
        from urllib.parse import unquote

        decoded = unquote(credential, errors="surrogateescape")
        if not _is_harmless(decoded):
            yield decoded


def _looks_like_a_token(text: str) -> bool:
    """Return whether the text is long and looks random, unlike a user name such as `git` or `application_user_1`."""
    if "%40" in text:  # This is an encoded "@", so the text is an email address.
        return False
    words = re.findall(r"[A-Za-z0-9]+", text)
    if len(text) < _MIN_TOKEN_LENGTH or re.fullmatch(r"[a-z._-]{,31}", text):
        return False
    # Random text often switches between upper case, lower case and digits within one word.
    switches = sum(len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)) - 1 for word in words)
    longest_word = max(map(len, words), default=0)
    return switches >= 4 or longest_word >= 20


def _names_a_credential(name: str) -> bool:
    """Return whether the name of a variable or a URL parameter suggests that its value is a credential."""
    words = name.upper().replace(".", "_").replace("-", "_").split("_")
    if words[-1] in _HARMLESS_LAST_WORDS:
        return False
    if len(words) > 1 and words[-1] in _CREDENTIAL_LAST_WORDS:
        return True
    return any(word.endswith(_CREDENTIAL_SUFFIXES) for word in words)


def _is_harmless(value: str) -> bool:
    """Return whether a value should stay unmasked: it is very short, a common word such as "disabled", or a path."""
    if len(value.strip()) < MIN_FRAGMENT_LENGTH or value.lower() in _HARMLESS_VALUES:
        return True
    if value.startswith(("~/", "./", "../")):
        return True
    if not value.startswith("/"):
        return False
    # A base64 key may start with a slash too, but not with a folder that exists.
    top_folder = value.split("/")[1]
    return bool(top_folder) and os.path.exists(f"/{top_folder}")
