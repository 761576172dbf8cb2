"""Checks whether an optional extra, such as `nox-lanes[mcp]`, is installed, and says how to install it.

Reading package metadata is slow, so import this module only when a command or a job needs an extra.
"""

import shlex
import shutil
import sys
from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

from lanes.errors import UsageError

DISTRIBUTION = "nox-lanes"


def require_extra(extra: str, feature: str) -> None:
    """Raise `UsageError` if the extra is not installed. `feature` names what needs it, as in "lanes probe"."""
    if problem := describe_missing_extra(extra):
        raise UsageError(f"{feature}: {problem}")


def describe_missing_extra(extra: str) -> str:
    """Return a message with the command that installs the extra, or an empty string if it is installed.

    An extra counts as missing if one of its packages is absent, or has a version that Lanes does not support.
    """
    requirements = _requirements_of(extra)
    if all(map(_is_satisfied, requirements)):
        return ""
    return f"the extra {DISTRIBUTION}[{extra}] is not installed. Install it with: {_install_command(requirements)}"


def _requirements_of(extra: str) -> list[Requirement]:
    """Return the packages that the extra adds on this platform, according to the metadata of Lanes."""
    try:
        lines = metadata.requires(DISTRIBUTION) or []
    except metadata.PackageNotFoundError:  # Lanes runs from a source folder, without being installed.
        return []
    requirements = []
    for requirement in map(Requirement, lines):
        marker = requirement.marker
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            requirement.marker = None
            requirements.append(requirement)
    return requirements


def _is_satisfied(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def _install_command(requirements: list[Requirement]) -> str:
    """Return a shell command that installs the requirements into the environment in which Lanes runs.

    The command names the packages and not the extra. Lanes is not on PyPI, so an installer could not find it by name,
    and the folder or wheel from which Lanes was installed may be gone.
    """
    python = shlex.quote(sys.executable)
    packages = shlex.join(map(str, requirements))
    has_pip = find_spec("pip") is not None
    installer = metadata.distribution(DISTRIBUTION).read_text("INSTALLER") or ""
    if shutil.which("uv") and (installer.strip() == "uv" or not has_pip):
        return f"uv pip install --python {python} {packages}"
    if has_pip:
        return f"{python} -m pip install {packages}"
    return f"{python} -m ensurepip && {python} -m pip install {packages}"
