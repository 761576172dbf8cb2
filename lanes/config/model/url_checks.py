"""Checks the URLs in the config. The messages leave the URL out, because it may hold a password."""

import re


def check_http_url(key: str, url: str) -> None:
    """Raise `ValueError` unless the value of `key` is an HTTP or HTTPS URL with a host and no login."""
    if not re.match(r"https?://[^/\s?#]+([/?#]|$)", url, re.IGNORECASE):
        raise ValueError(f"{key!r} takes a URL that starts with http:// or https:// and a host.")
    check_url(key, url)


def check_url(key: str, url: str) -> None:
    """Raise `ValueError` unless the value of `key` is a URL with a scheme and no login."""
    if not re.match(r"[a-z][a-z0-9+.-]*://", url, re.IGNORECASE):
        raise ValueError(f"{key!r} takes a folder, or a URL that starts with a scheme such as https://.")
    if "@" in url.split("/")[2]:
        raise ValueError(f"the URL in {key!r} has a login in it, which reports would show. Take it out.")
