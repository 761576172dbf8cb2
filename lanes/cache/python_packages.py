"""The Python packages that a job on the host can import.

A Python that the job names or gets by default is asked for its `sys.path`, and every file there counts. Of any other
Python in reach, what its installer recorded counts.
"""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

import msgspec

from lanes.cache.command_inputs import PYTHON_NAME, Commands
from lanes.cache.digests import Digests, digest_of
from lanes.cache.file_kinds import is_python_environment
from lanes.globs import Walk
from lanes.system.subprocesses import which

# It runs on any Python, and its answer starts after whatever a sitecustomize module prints.
_QUESTION = r"import os, sys; sys.stdout.write('\0'.join(['', sys.version, os.path.dirname(os.__file__)] + sys.path))"

_SITE_NAMES = ("site-packages", "dist-packages")
_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX")

# Where tools keep environments below $HOME, on Linux and on macOS.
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


class Installed(msgspec.Struct):
    parts: dict[str, dict[str, str]] = {}  # of a key
    source_folders: list[str] = []  # that Python imports from, through PYTHONPATH or an editable install


class _DirectUrl(msgspec.Struct):
    """See https://packaging.python.org/en/latest/specifications/direct-url-data-structure/."""

    url: str
    dir_info: dict[str, object] = {}


class Packages:
    def __init__(self, commands: Commands, root: Path, cwd: Path, env: Mapping[str, str], digests: Digests) -> None:
        self._commands = commands
        self._root = root
        self._cwd = cwd
        self._env = env
        self._digests = digests

    def read(self, environments: Iterable[str]) -> Installed:
        """Return the packages of each Python in reach. `environments` are those that lie in the project."""
        installed = Installed()
        given = [*self._env.get("PYTHONPATH", "").split(os.pathsep), *sorted(self._commands.import_path)]
        folders = [os.path.join(self._cwd, folder) for folder in given if folder]
        for python in self._pythons(environments):
            version, import_path = self._ask(python)
            name = f"the Python {self._shown(python)}"
            installed.parts[name] = {name: digest_of((version, list(map(self._shown, import_path))))}
            folders += import_path

        folders = list(dict.fromkeys(map(os.path.realpath, folders)))
        sites = [folder for folder in folders if folder.endswith(_SITE_NAMES) and os.path.isdir(folder)]
        installed.source_folders = [folder for folder in folders if folder not in sites]
        for site in sites:
            installed.parts[f"the packages in {self._shown(site)}"] = site_digests(Path(site), self._digests)
            for project in _editable_projects(site):
                if not any(Path(folder).is_relative_to(project) for folder in installed.source_folders):
                    installed.source_folders.append(project)

        others = [site for site in sites_in(self._other_prefixes()) if site not in sites]
        installed.parts["other Pythons"] = self._recorded(others) | self._other_interpreters()
        return installed

    def _recorded(self, sites: Iterable[str]) -> dict[str, str]:
        """Return a digest for each site folder, of the names in it and of what its installers recorded."""
        listings = {site: _names_in(site) for site in filter(_is_readable, sites)}
        files = {site: list(_records(site, names)) for site, names in listings.items()}
        digests = self._digests.of(self._root, (path for paths in files.values() for path in paths), "records")
        return {
            _set_of_packages(site, self._root): digest_of((names, list(map(digests.get, files[site]))))
            for site, names in listings.items()
        }

    def _pythons(self, environments: Iterable[str]) -> list[str]:
        """Return one path for each Python that the job names, or gets without naming it."""
        programs = self._commands.programs
        found = [which(name, self._env, self._cwd) for name in ("python", "python3")]
        found += [programs[word] for word in sorted(programs) if PYTHON_NAME.fullmatch(os.path.basename(word))]

        folders: list[str | Path] = [*environments, self._cwd / ".venv"]
        folders += [self._cwd / self._env[name] for name in _ENVIRONMENT_VARIABLES if self._env.get(name)]
        folders += [Path(path).parent.parent for path in self._commands.files]  # as for `. env/bin/activate`
        folders += [folder.removesuffix("/bin") for folder in self._commands.folders]  # as for `PATH=env/bin:$PATH`
        found += sorted(f"{folder}/bin/python" for folder in folders if is_python_environment(str(folder)))

        distinct: dict[tuple[str, str], str] = {}
        for path in filter(None, found):
            # Links to one interpreter from two folders may be two virtual environments.
            identity = os.path.realpath(os.path.dirname(path)), os.path.realpath(path)
            distinct.setdefault(identity, os.path.normpath(path))
        return list(distinct.values())

    def _ask(self, python: str) -> tuple[str, list[str]]:
        """Return a Python's version and its `sys.path`, less the standard library. One that fails has neither."""
        env = {name: value for name, value in self._env.items() if not name.startswith(("COVERAGE_", "COV_CORE_"))}
        try:
            answer = subprocess.run(
                [python, "-c", _QUESTION], cwd=self._cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True
            )
            _, version, library, *import_path = os.fsdecode(answer.stdout).split("\0")
        except (OSError, ValueError):
            return "", []
        standard = ("", library, f"{library}/lib-dynload")
        return version, [os.path.join(self._cwd, folder) for folder in import_path if folder not in standard]

    def _on_path(self) -> Iterator[str]:
        """Yield every Python on the PATH, since only a noxfile or a script knows which of them it takes."""
        for folder in dict.fromkeys(os.path.realpath(self._cwd / each) for each in os.get_exec_path(self._env)):
            with suppress(OSError):
                yield from (f"{folder}/{name}" for name in os.listdir(folder) if PYTHON_NAME.fullmatch(name))

    def _other_interpreters(self) -> dict[str, str]:
        digests = self._digests.of(self._root, filter(_is_readable, self._on_path()), "interpreters")
        return {f"the program {self._shown(path)}": digest for path, digest in digests.items()}

    def _other_prefixes(self) -> Iterator[str]:
        pythons = list(self._on_path())
        for folder in {os.path.dirname(path) for path in (*pythons, *map(os.path.realpath, pythons))}:
            prefix = os.path.dirname(folder)
            yield from (prefix, f"{prefix}/local")  # Debian's pip installs below /usr/local.
            if folder.endswith("/shims"):  # pyenv, asdf or mise
                yield from glob(f"{escape(prefix)}/versions/*") + glob(f"{escape(prefix)}/installs/python/*")
        if home := self._env.get("HOME"):
            patterns = list(_COMMON_PREFIXES)
            for tool, prefixes in _TOOL_PREFIXES.items():
                if tool in self._commands.programs:
                    patterns += prefixes
            for pattern in patterns:
                yield from glob(f"{escape(home)}/{pattern}")

    def _shown(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")


def sites_in(prefixes: Iterable[str]) -> list[str]:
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


def site_digests(site: Path, digests: Digests) -> dict[str, str]:
    """Return a digest for each package, module and record in a site folder."""

    def summarize() -> tuple[list[str], dict[str, str]]:
        walk = Walk(site, "**", skip=lambda folder: folder == "__pycache__", enter_runs=True)
        packages: dict[str, list[str]] = {}
        # uv notes there when it built a local project, so each fresh install of the same files would differ.
        stamps = [name for name in walk.files if name.endswith(".dist-info/uv_cache.json")]
        dated = {*stamps, *(name.replace("uv_cache.json", "RECORD") for name in stamps)}
        for name, digest in digests.of(site, walk.files.keys() - dated).items():
            packages.setdefault(name.partition("/")[0], []).append(f"{name} {digest}")
        by_package = {f"the installed {package}": digest_of(sorted(files)) for package, files in packages.items()}
        return [*walk.folders, *walk.files], by_package

    return digests.summary(site, summarize)


def contents_of_sites(sites: Iterable[str], root: Path, digests: Digests) -> dict[str, str]:
    """Return one digest for each site folder, of every name and file in it."""
    return {
        _set_of_packages(site, root): digest_of((_names_in(site), sorted(site_digests(Path(site), digests).items())))
        for site in sites
    }


def _set_of_packages(site: str, root: Path) -> str:
    return f"the set of packages in {site.removeprefix(f'{root}/')}"


def _is_readable(path: str) -> bool:
    return os.access(path, os.R_OK, effective_ids=True)


def _names_in(site: str) -> list[str]:
    return sorted(set(os.listdir(site)) - {"__pycache__"})


def _records(site: str, names: list[str]) -> Iterator[str]:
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
