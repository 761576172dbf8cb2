"""Decides which tox environments may stand in for new ones on another machine.

tox notices a change to an environment's requirements, but nothing else. It would keep an outdated release, the old
version of a local package, and whatever a command has installed or changed.
"""

import json
import time
from pathlib import Path

from lanes.cache.cached_run import INSTALLED_PASS_SECONDS
from lanes.carry.state_paths import TOX, environment_folders, is_behind_link
from lanes.environments.resolution import metadata_folders
from lanes.injected.tox_plugin import is_as_set_up
from lanes.system.file_status import hash_file
from lanes.system.value_digest import digest_of

_CONFIG_FILES = ("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml", "setup.py")


def portable_environments(project: Path) -> dict[str, tuple[float, str]]:
    """Return the path of each environment that is as tox has set it up, with its age and config for `is_current`."""
    environments = {}
    for work_folder in environment_folders(project):
        if work_folder.name != TOX:
            continue
        for config in work_folder.glob("*/pyvenv.cfg"):
            folder = config.parent
            # An environment such as `.pkg` only builds packages, and runs none of the user's commands.
            is_intact = folder.name.startswith(".") or is_as_set_up(str(folder))
            name = str(folder.relative_to(project))
            origin = (config.stat().st_mtime, _config_digest(work_folder))
            if is_intact and not _has_unchecked_packages(folder) and is_current(project, name, *origin):
                environments[name] = origin
    return environments


def is_current(project: Path, name: str, made: float, config_digest: str) -> bool:
    """Return whether `name` is the path of a tox environment that is less than a day old, and has the same config."""
    work_folder = (project / name).parent
    if work_folder.name != TOX or name.startswith("/") or not name.isprintable() or is_behind_link(project, name):
        return False
    return time.time() - made < INSTALLED_PASS_SECONDS and config_digest == _config_digest(work_folder)


def _config_digest(work_folder: Path) -> str:
    files = [work_folder.with_name(name) for name in _CONFIG_FILES]
    return digest_of({file.name: hash_file(str(file)) for file in files if file.is_file()})


def _has_unchecked_packages(environment: Path) -> bool:
    """Return whether a package came from a path or a URL, and is not the project that tox installs in every run."""
    own_packages = f"{environment.parent.as_uri()}/"
    for folder in metadata_folders(environment).values():
        origin = folder / "direct_url.json"
        if origin.exists() and not json.loads(origin.read_bytes())["url"].startswith(own_packages):
            return True
    return False
