"""Computes the parts of a layer's key that come from what a session asks for, and from the installer's settings."""

import re
from collections.abc import Mapping, Sequence

from lanes.environments.install_request import InstallRequest
from lanes.environments.project_layer import BuiltProject
from lanes.environments.wheel_update import read_metadata
from lanes.system.value_digest import digest_of

# These variables of uv say how it works or logs in, and not what it installs.
_UNKEYED_VARIABLES = r"UV_(OFFLINE|HTTP_|CONCURRENT_|CACHE_DIR|CONFIG_FILE|RUN_|.*(PASSWORD|USERNAME|TOKEN)$)"


def settings_key(request: InstallRequest, env: Mapping[str, str]) -> dict[str, str]:
    """Return the parts of a key for the options and variables under which one version could have other files."""
    names = sorted(name for name in env if name.startswith("UV_") and not re.match(_UNKEYED_VARIABLES, name))
    options = [option for option in request.options if not option.startswith(("--req", "--con", "--group"))]
    return {
        "the settings of the package index": _digest_without_logins({name: env[name] for name in names}),
        "the installer's options": _digest_without_logins((options, request.options_in_files())),
    }


def request_digest(request: InstallRequest, projects: Sequence[BuiltProject], installed: Mapping[str, str]) -> str:
    """Return a digest of everything on this machine that decides which packages an installation wants."""
    own = []
    for project in projects:
        requirements = [line for line in read_metadata(project.wheel) if not line.lower().startswith(b"version:")]
        own.append((project.source.extras, requirements))
    files = list(request.files.values())
    return _digest_without_logins((request.requirements, request.options, files, own, installed))


def _digest_without_logins(value: object) -> str:
    """Return a digest that ignores the user and password of each URL, which could be guessed from a stored one."""
    return digest_of(re.sub(r"(?<=://)[^/\s]*@", "", ascii(value)))
