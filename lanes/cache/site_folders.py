"""Finds site folders, such as `site-packages`, and computes the digests of the packages that are installed in them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from lanes.cache.digests import Digests
from lanes.glob_walk import Walk
from lanes.system.filesystem import is_readable
from lanes.system.value_digest import digest_of

SITE_FOLDER_NAMES = ("site-packages", "dist-packages")


class _DirectUrl(msgspec.Struct):
    """The record of where a package was installed from.

    See https://packaging.python.org/en/latest/specifications/direct-url-data-structure/.
    """

    url: str
    dir_info: dict[str, object] = {}


def site_folders_in(prefixes: Iterable[str]) -> list[str]:
    """Return the real paths of the site folders of these Python installations and virtual environments."""
    sites = set()
    for prefix in set(prefixes):
        for library in _library_folders(prefix):
            for name in SITE_FOLDER_NAMES:
                if os.path.isdir(f"{library}/{name}"):
                    sites.add(os.path.realpath(f"{library}/{name}"))
    return sorted(sites)


def _library_folders(prefix: str) -> list[str]:
    """Return an installation's folders such as `lib/python3.12` and `lib/pypy3.10`."""
    try:
        return [f"{prefix}/lib/{name}" for name in os.listdir(f"{prefix}/lib") if name.startswith("py")]
    except OSError:
        return []


def package_digests(site: str, digests: Digests) -> dict[str, str]:
    """Return a digest for each package, module and `.dist-info` folder in a site folder."""
    return digests.read_tree(Path(site), partial(_summarize_packages, Path(site), digests))


def _summarize_packages(site: Path, digests: Digests) -> tuple[list[str], dict[str, str]]:
    """Return the paths of all folders and files in a site folder, and the digest of each name at its top."""
    walk = Walk(site, "**", skip=lambda folder: folder == "__pycache__", enter_runs=True)
    # uv writes the time at which it built a local project into uv_cache.json, whose hash is in RECORD. With those two
    # files, each fresh install of the same sources would change the key.
    timestamped: set[str] = set()
    for name in walk.files:
        if name.endswith(".dist-info/uv_cache.json"):
            timestamped.update((name, name.replace("uv_cache.json", "RECORD")))
    files_by_package: dict[str, list[str]] = {}
    for name, digest in digests.read(site, walk.files.keys() - timestamped).items():
        package = name.partition("/")[0]
        files_by_package.setdefault(package, []).append(f"{name} {digest}")
    by_package = {f"the installed {package}": digest_of(sorted(files)) for package, files in files_by_package.items()}
    return [*walk.folders, *walk.files], by_package


def site_folder_digests(sites: Iterable[str], root: Path, digests: Digests) -> dict[str, str]:
    """Return one digest for each site folder, which covers every name and file in it."""
    by_site = {}
    for site in sites:
        packages = sorted(package_digests(site, digests).items())
        by_site[_label(site, root)] = digest_of((_names_in(site), packages))
    return by_site


def installer_record_digests(sites: Iterable[str], root: Path, digests: Digests) -> dict[str, str]:
    """Return one digest for each readable site folder, of its top-level names, modules, `.pth` and `RECORD` files.

    This is much cheaper than `site_folder_digests`, but misses an edit inside an installed package.
    """
    listings = {site: _names_in(site) for site in filter(is_readable, sites)}
    records = {site: list(_installer_records(site, names)) for site, names in listings.items()}
    file_digests = digests.read(root, chain.from_iterable(records.values()), "records")
    by_site = {}
    for site, names in listings.items():
        record_digests = [file_digests.get(path) for path in records[site]]
        by_site[_label(site, root)] = digest_of((names, record_digests))
    return by_site


def _label(site: str, root: Path) -> str:
    """Return the words by which a cache miss names a site folder."""
    return f"the set of packages in {site.removeprefix(f'{root}/')}"


def _names_in(site: str) -> list[str]:
    return sorted(set(os.listdir(site)) - {"__pycache__"})


def _installer_records(site: str, names: list[str]) -> Iterator[str]:
    """Yield each package's RECORD, and the `.pth` files and modules at the top of the site folder."""
    for name in names:
        if name.endswith(".dist-info"):
            yield f"{site}/{name}/RECORD"
        elif name.endswith((".pth", ".py")):
            yield f"{site}/{name}"


def editable_projects(site: str) -> Iterator[str]:
    """Yield the folders of editable installs, some of which use an import hook and are not on `sys.path`."""
    for name in os.listdir(site):
        if name.endswith(".dist-info"):
            with suppress(OSError, msgspec.DecodeError), open(f"{site}/{name}/direct_url.json", "rb") as file:
                origin = msgspec.json.decode(file.read(), type=_DirectUrl)
                if origin.dir_info.get("editable"):
                    from urllib.parse import unquote, urlsplit

                    yield os.path.realpath(unquote(urlsplit(origin.url).path))
