"""Computes the digests of the Python packages that a job on the host can import.

Each Python that the job names or gets by default is asked for its `sys.path`, and every file there counts. For any
other Python that the job could find, only the names of its packages and their installers' records count.
"""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from glob import escape, glob
from itertools import chain
from pathlib import Path

import msgspec

from lanes.cache.command_inputs import PYTHON_NAME, CommandInputs
from lanes.cache.digests import Digests, digest_of
from lanes.cache.file_kinds import is_python_environment
from lanes.glob_walk import Walk
from lanes.system.filesystem import is_readable
from lanes.system.subprocesses import which

# This script runs on any Python version. Its first NUL separates the answer from what a sitecustomize module prints.
_PROBE_SCRIPT = (
    r"import os, sys; sys.stdout.write('\0'.join(['', sys.version, os.path.dirname(os.__file__)] + sys.path))"
)

_SITE_NAMES = ("site-packages", "dist-packages")
_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX")

# Each tool keeps its environments in these folders below $HOME, on Linux and on macOS.
_TOOL_PREFIXES = {
    "poetry": (".cache/pypoetry/virtualenvs/*", "Library/Caches/pypoetry/virtualenvs/*"),
    "pipenv": (".local/share/virtualenvs/*",),
    "pdm": (".local/share/pdm/venvs/*", "Library/Application Support/pdm/venvs/*"),
    "hatch": (".local/share/hatch/env/virtual/*/*/*", "Library/Application Support/hatch/env/virtual/*/*/*"),
    "conda": (".conda/envs/*", "*conda3/envs/*", "miniforge3/envs/*"),
    "mamba": (".conda/envs/*", "*conda3/envs/*", "miniforge3/envs/*"),
    "micromamba": ("micromamba/envs/*", ".local/share/mamba/envs/*"),
}
_COMMON_PREFIXES = (".local", ".local/share/pipx/venvs/*", ".local/share/uv/tools/*", ".local/share/uv/python/*")


class InstalledPackages(msgspec.Struct):
    """The parts of a cache key that cover Python packages, and the import folders that those parts do not cover."""

    parts: dict[str, dict[str, str]] = {}
    source_folders: list[str] = []  # Python imports from these through PYTHONPATH or an editable install.


class _DirectUrl(msgspec.Struct):
    """The record of where a package was installed from.

    See https://packaging.python.org/en/latest/specifications/direct-url-data-structure/.
    """

    url: str
    dir_info: dict[str, object] = {}


class PackageReader:
    """Finds the Pythons that a job can reach, and reads the digests of their packages."""

    def __init__(
        self, commands: CommandInputs, root: Path, cwd: Path, env: Mapping[str, str], digests: Digests
    ) -> None:
        self._commands = commands
        self._root = root
        self._cwd = cwd
        self._env = env
        self._digests = digests

    def read(self, environments: Iterable[str]) -> InstalledPackages:
        """Return the packages of every Python that the job can reach. `environments` are those in the project."""
        installed = InstalledPackages()
        given = [*self._env.get("PYTHONPATH", "").split(os.pathsep), *sorted(self._commands.import_path)]
        folders = [os.path.join(self._cwd, folder) for folder in given if folder]
        pythons = self._find_pythons(environments)
        with ExitStack() as stack:
            probes = {python: self._start_probe(python, stack) for python in pythons}
            # Reading the likely site folders while the probes run saves about a tenth of a hit over 10,000 files.
            digests_by_site = self._read_venv_sites(pythons)
            answers = {python: self._finish_probe(probe) for python, probe in probes.items()}
        for python, (version, import_path) in answers.items():
            name = f"the Python {self._display_path(python)}"
            installed.parts[name] = {name: digest_of((version, list(map(self._display_path, import_path))))}
            folders += import_path

        folders = list(dict.fromkeys(map(os.path.realpath, folders)))
        sites = [folder for folder in folders if folder.endswith(_SITE_NAMES) and os.path.isdir(folder)]
        installed.source_folders = [folder for folder in folders if folder not in sites]
        for site in sites:
            if site not in digests_by_site:
                digests_by_site[site] = _package_digests(Path(site), self._digests)
            installed.parts[f"the packages in {self._display_path(site)}"] = digests_by_site[site]
            for project in _editable_projects(site):
                if not any(Path(folder).is_relative_to(project) for folder in installed.source_folders):
                    installed.source_folders.append(project)

        on_path = list(self._pythons_on_path())
        others = [site for site in site_folders_in(self._other_prefixes(on_path)) if site not in sites]
        installed.parts["other Pythons"] = self._installer_record_digests(others) | self._interpreter_digests(on_path)
        return installed

    def _installer_record_digests(self, sites: Iterable[str]) -> dict[str, str]:
        """Return a digest for each site folder, of the names in it and of what its installers recorded."""
        listings = {site: _names_in(site) for site in filter(is_readable, sites)}
        records = {site: list(_installer_records(site, names)) for site, names in listings.items()}
        file_digests = self._digests.read(self._root, chain.from_iterable(records.values()), "records")
        site_digests = {}
        for site, names in listings.items():
            record_digests = [file_digests.get(path) for path in records[site]]
            site_digests[_site_folder_label(site, self._root)] = digest_of((names, record_digests))
        return site_digests

    def _find_pythons(self, environments: Iterable[str]) -> list[str]:
        """Return one path for each Python that the job names, or gets without naming it."""
        programs = self._commands.programs
        found = [which(name, self._env, self._cwd) for name in ("python", "python3")]
        found += [programs[word] for word in sorted(programs) if PYTHON_NAME.fullmatch(os.path.basename(word))]

        folders: list[str | Path] = [*environments, self._cwd / ".venv"]
        folders += [self._cwd / self._env[name] for name in _ENVIRONMENT_VARIABLES if self._env.get(name)]
        # A command may name an environment through a file, as in `. env/bin/activate`, or as in `PATH=env/bin:$PATH`.
        folders += [Path(path).parent.parent for path in self._commands.files]
        folders += [folder.removesuffix("/bin") for folder in self._commands.folders]
        found += sorted(f"{folder}/bin/python" for folder in folders if is_python_environment(str(folder)))

        distinct: dict[tuple[str, str], str] = {}
        for path in filter(None, found):
            # Links to one interpreter from two folders may be two virtual environments.
            identity = os.path.realpath(os.path.dirname(path)), os.path.realpath(path)
            distinct.setdefault(identity, os.path.normpath(path))
        return list(distinct.values())

    def _read_venv_sites(self, pythons: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return the package digests of each readable site folder of the Pythons that are in virtual environments."""
        prefixes = [os.path.dirname(os.path.dirname(python)) for python in pythons]
        digests_by_site = {}
        for site in site_folders_in(filter(is_python_environment, prefixes)):
            with suppress(OSError):
                digests_by_site[site] = _package_digests(Path(site), self._digests)
        return digests_by_site

    def _start_probe(self, python: str, cleanup: ExitStack) -> subprocess.Popen[bytes] | None:
        """Start a Python that prints its version and `sys.path`, or return None if it cannot start."""
        # With these variables, coverage.py would measure the probe and leave a data file in the project.
        env = {name: value for name, value in self._env.items() if not name.startswith(("COVERAGE_", "COV_CORE_"))}
        try:
            probe = subprocess.Popen(
                [python, "-c", _PROBE_SCRIPT],
                cwd=self._cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except (OSError, ValueError):
            return None
        cleanup.enter_context(probe)
        cleanup.callback(probe.kill)
        return probe

    def _finish_probe(self, probe: subprocess.Popen[bytes] | None) -> tuple[str, list[str]]:
        """Return a Python's version and its `sys.path` without the standard library. Both are empty if it failed."""
        if probe is None:
            return "", []
        output, _ = probe.communicate()
        try:
            _, version, library, *import_path = os.fsdecode(output).split("\0")
        except ValueError:
            return "", []
        standard = ("", library, f"{library}/lib-dynload")
        return version, [os.path.join(self._cwd, folder) for folder in import_path if folder not in standard]

    def _pythons_on_path(self) -> Iterator[str]:
        """Yield every Python on the PATH. Only a noxfile or a script knows which of them the job will use."""
        folders = [os.path.realpath(self._cwd / entry) for entry in os.get_exec_path(self._env)]
        for folder in dict.fromkeys(folders):
            with suppress(OSError):
                for name in filter(PYTHON_NAME.fullmatch, os.listdir(folder)):
                    yield f"{folder}/{name}"

    def _interpreter_digests(self, pythons: list[str]) -> dict[str, str]:
        digests = self._digests.read(self._root, filter(is_readable, pythons), "interpreters")
        return {f"the program {self._display_path(path)}": digest for path, digest in digests.items()}

    def _other_prefixes(self, pythons: list[str]) -> Iterator[str]:
        """Yield the installation folders of `pythons`, and of the environments that tools keep below $HOME."""
        for folder in {os.path.dirname(path) for path in (*pythons, *map(os.path.realpath, pythons))}:
            prefix = os.path.dirname(folder)
            yield from (prefix, f"{prefix}/local")  # Debian's pip installs below /usr/local.
            if folder.endswith("/shims"):  # pyenv, asdf and mise keep the real Pythons beside their shims.
                yield from glob(f"{escape(prefix)}/versions/*") + glob(f"{escape(prefix)}/installs/python/*")
        if home := self._env.get("HOME"):
            patterns = list(_COMMON_PREFIXES)
            for tool, prefixes in _TOOL_PREFIXES.items():
                if tool in self._commands.programs:
                    patterns += prefixes
            for pattern in patterns:
                yield from glob(f"{escape(home)}/{pattern}")

    def _display_path(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")


def site_folders_in(prefixes: Iterable[str]) -> list[str]:
    """Return the site folders of these Python installations and virtual environments."""
    sites: set[str] = set()
    for prefix in set(prefixes):
        for library in _paths_starting_with("py", f"{prefix}/lib"):
            sites.update(filter(os.path.isdir, (f"{library}/{name}" for name in _SITE_NAMES)))
    return sorted(set(map(os.path.realpath, sites)))


def _paths_starting_with(start: str, folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder) if name.startswith(start)]
    except OSError:
        return []


def _package_digests(site: Path, digests: Digests) -> dict[str, str]:
    """Return a digest for each package, module and record in a site folder."""

    def summarize() -> tuple[list[str], dict[str, str]]:
        walk = Walk(site, "**", skip=lambda folder: folder == "__pycache__", enter_runs=True)
        # uv writes the time at which it built a local project into uv_cache.json, whose hash is in RECORD. With those
        # two files, each fresh install of the same sources would change the key.
        timestamped: set[str] = set()
        for name in walk.files:
            if name.endswith(".dist-info/uv_cache.json"):
                timestamped.update((name, name.replace("uv_cache.json", "RECORD")))
        packages: dict[str, list[str]] = {}
        for name, digest in digests.read(site, walk.files.keys() - timestamped).items():
            package = name.partition("/")[0]
            packages.setdefault(package, []).append(f"{name} {digest}")
        by_package = {f"the installed {package}": digest_of(sorted(files)) for package, files in packages.items()}
        return [*walk.folders, *walk.files], by_package

    return digests.read_tree(site, summarize)


def site_folder_digests(sites: Iterable[str], root: Path, digests: Digests) -> dict[str, str]:
    """Return one digest for each site folder, which covers every name and file in it."""
    by_site = {}
    for site in sites:
        packages = sorted(_package_digests(Path(site), digests).items())
        by_site[_site_folder_label(site, root)] = digest_of((_names_in(site), packages))
    return by_site


def _site_folder_label(site: str, root: Path) -> str:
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


def _editable_projects(site: str) -> Iterator[str]:
    """Yield the folders of editable installs, some of which use an import hook and are not on `sys.path`."""
    for name in os.listdir(site):
        if name.endswith(".dist-info"):
            with suppress(OSError, msgspec.DecodeError), open(f"{site}/{name}/direct_url.json", "rb") as file:
                origin = msgspec.json.decode(file.read(), type=_DirectUrl)
                if origin.dir_info.get("editable"):
                    from urllib.parse import unquote, urlsplit

                    yield os.path.realpath(unquote(urlsplit(origin.url).path))
