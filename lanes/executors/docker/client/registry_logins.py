"""Looks up the user's registry logins. A credential helper is asked only about a registry that Lanes will use."""

import warnings
from typing import Any, NamedTuple

from docker import auth
from docker.errors import DockerException

from lanes.executors.docker.client.api_errors import cause


class Login(NamedTuple):
    """The credentials for one registry."""

    registry: str
    credentials: dict[str, Any]  # These are empty for anonymous access.
    helper_failure: str = ""  # A sentence that says why the credential helper failed, if it did.


def login_for(config: auth.AuthConfig, image: str) -> Login:
    """Return the login for the registry of `image`.

    A helper that is missing or fails does not stop the request, because the image may be public.
    """
    registry = auth.resolve_repository_name(image)[0]
    try:
        with warnings.catch_warnings(action="ignore"):  # The SDK warns of a missing helper before it raises.
            return Login(registry, config.resolve_authconfig(registry) or {})
    except (DockerException, ValueError, LookupError, TypeError) as error:
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        # An answer that cannot be parsed is not quoted, because it may hold the password.
        why = "its answer is not a login"
        if isinstance(error, DockerException):
            why = cause(error.__cause__ or error)
        stored = auth.AuthConfig({"auths": config.auths}).resolve_authconfig(registry)
        return Login(registry, stored or {}, f"The credential helper {helper} failed: {why}.")


def without_broken_logins(config: dict[str, Any]) -> dict[str, Any]:
    """Return the content of Docker's `config.json`, with each login that the SDK cannot decode made empty.

    The SDK decodes all logins when a client is created, and raises an error for a broken one. See `parse_auth` in
    https://github.com/docker/docker-py/blob/main/docker/auth.py
    """
    logins = config.get("auths")
    if isinstance(logins, dict):
        for registry, login in logins.items():
            try:
                auth.parse_auth({registry: login}, raise_on_error=True)
            except (DockerException, ValueError, TypeError):
                logins[registry] = {}
    return config
