"""Computes the digests of the Python packages that a job on the host can import.

Each Python that the job names or gets by default is asked for its `sys.path`, and every file there counts. For any
other Python that the job could find, only the names of its packages and their installers' records count.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from lanes.cache.cache_key import Parts
from lanes.cache.file_kinds import is_python_environment
from lanes.cache.find_pythons import installation_prefixes, prefixes_in_home, pythons_in_use, pythons_on_path
from lanes.cache.job_scope import JobScope
from lanes.cache.python_probe import probe_python
from lanes.cache.site_folders import (
    SITE_FOLDER_NAMES,
    editable_projects,
    installer_record_digests,
    package_digests,
    site_folders_in,
)
from lanes.system.filesystem import is_readable
from lanes.system.value_digest import digest_of


class InstalledPackages(msgspec.Struct):
    """The parts of a cache key that cover installed Python packages, and the import folders still to be hashed."""

    parts: Parts = {}
    sites: list[str] = []  # `parts` covers every file in these site folders.
    source_folders: list[str] = []  # Python imports from these through PYTHONPATH or an editable install.


def read_installed_packages(scope: JobScope, project_environments: Iterable[str]) -> InstalledPackages:
    """Return the digests of the packages that are installed for each Python that the job uses or could find.

    `project_environments` are the folders in the project that may be virtual environments.
    """
    pythons = pythons_in_use(scope.commands, scope.cwd, scope.env, project_environments)
    if scope.job.python and (own := scope.job.python.interpreter) and own.executable not in pythons:
        pythons.append(own.executable)
    with ExitStack() as stack:
        probes = {python: stack.enter_context(probe_python(python, scope.cwd, scope.env)) for python in pythons}
        # A probe takes about 20 ms, so the site folders that it will most likely name are read meanwhile.
        digests_by_site = _read_venv_sites(scope, pythons)
        facts_by_python = {python: wait_for_facts() for python, wait_for_facts in probes.items()}

    installed = InstalledPackages()
    import_folders = _pythonpath_folders(scope)
    for python, facts in facts_by_python.items():
        name = f"the Python {_display_path(scope, python)}"
        import_path = [_display_path(scope, folder) for folder in facts.import_path]
        installed.parts[name] = {name: digest_of((facts.version, import_path))}
        import_folders += facts.import_path

    sites = installed.sites
    for folder in dict.fromkeys(map(os.path.realpath, import_folders)):
        if folder.endswith(SITE_FOLDER_NAMES) and os.path.isdir(folder):
            sites.append(folder)
        else:
            installed.source_folders.append(folder)
    for site in sites:
        if site not in digests_by_site:
            digests_by_site[site] = package_digests(site, scope.digests)
        installed.parts[f"the packages in {_display_path(scope, site)}"] = digests_by_site[site]
        for project in editable_projects(site):
            if not any(Path(folder).is_relative_to(project) for folder in installed.source_folders):
                installed.source_folders.append(project)
    installed.parts["other Pythons"] = _other_python_digests(scope, sites)
    return installed


def _pythonpath_folders(scope: JobScope) -> list[str]:
    """Return the folders in the job's PYTHONPATH, and those that its commands put there."""
    entries = scope.env.get("PYTHONPATH", "").split(os.pathsep) + sorted(scope.commands.import_path)
    return [os.path.join(scope.cwd, entry) for entry in entries if entry]


def _read_venv_sites(scope: JobScope, pythons: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the package digests of each readable site folder of the Pythons that are in virtual environments."""
    prefixes = [os.path.dirname(os.path.dirname(python)) for python in pythons]
    digests_by_site = {}
    for site in site_folders_in(filter(is_python_environment, prefixes)):
        with suppress(OSError):
            digests_by_site[site] = package_digests(site, scope.digests)
    return digests_by_site


def _other_python_digests(scope: JobScope, covered_sites: Collection[str]) -> dict[str, str]:
    """Return the digests of the interpreters on the PATH, and of the site folders that are not in `covered_sites`."""
    pythons = pythons_on_path(scope.cwd, scope.env)
    prefixes = installation_prefixes(pythons) + prefixes_in_home(scope.commands, scope.env)
    other_sites = [site for site in site_folders_in(prefixes) if site not in covered_sites]
    digests = installer_record_digests(other_sites, scope.root, scope.digests)
    for path, digest in scope.digests.read(scope.root, filter(is_readable, pythons), "interpreters").items():
        digests[f"the program {_display_path(scope, path)}"] = digest
    return digests


def _display_path(scope: JobScope, path: str) -> str:
    """Return a path inside the project relative to the project's folder, and any other path unchanged."""
    return path.removeprefix(f"{scope.root}/")
