"""Asks the package index in one round of requests whether an installation would still get the same packages.

A resolution learns of a package only from the metadata of another, so it waits for the index once for each level of
dependencies. The quick check also names the packages of last time, and so uv asks for all of them at once. Those names
would hide a dependency that has been dropped. So the answer counts only if both it and the request are as last time.
"""

from collections.abc import Collection, Sequence

from lanes.environments.layers import Manifest
from lanes.environments.resolution import Resolution, releases_in
from lanes.environments.uv_installer import UvInstaller


def quick_check(
    uv: UvInstaller, arguments: Sequence[str], kept: Manifest, installed: Collection[str], patient: bool
) -> Resolution:
    """Resolve the arguments of the layer that `kept` describes, in an environment with the `installed` packages."""
    names = [] if kept.source_folders else releases_in(kept.key)
    if not names:
        return uv.resolve(arguments, patient)
    # With these settings it matters whether a package is named, or is only needed by another.
    settings = " ".join([*arguments, uv.env.get("UV_RESOLUTION", "")])
    named = [] if "lowest-direct" in settings or "--require-hashes" in settings else names
    return uv.resolve([*arguments, *named], patient, [*names, *installed])
