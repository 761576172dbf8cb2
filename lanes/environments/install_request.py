"""Reads the arguments of a Nox session's `install`: the local projects, the requirements files and the options."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from lanes.environments.pip_settings import NeedsPip

_FILE_OPTIONS = {"-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints"}
_FIND_LINKS = ("-f", "--find-links")
_LONG_NAMES = {"-f": "--find-links", "-i": "--index-url", "-P": "--upgrade-package"}
_EDITABLE = ("-e", "--editable")
_UPGRADE = ("-U", "--upgrade")
# pip and uv give these options the same meaning.
_COMMON_OPTIONS = {*_FILE_OPTIONS, *_FIND_LINKS, *_EDITABLE, "-i", "--index-url", "--extra-index-url", "--group"}
_COMMON_OPTIONS |= {"--only-binary", "--no-binary", "--trusted-host"}
_COMMON_FLAGS = {"--no-deps", "--no-index", "--pre", "--require-hashes", *_UPGRADE}
# These only affect the resolution of a session that has chosen uv as its backend.
_UV_OPTIONS = {"--resolution", "--prerelease", "--exclude-newer", "--index", "--default-index", "--index-strategy"}
_UV_OPTIONS |= {"--extra", "-P", "--upgrade-package"}
_UV_FLAGS = {"--all-extras"}
_FLAGS_WITHOUT_EFFECT = {"-q", "-qq", "--quiet", "-v", "--verbose", "--disable-pip-version-check", "--no-cache-dir"}


class LocalProject(Struct, frozen=True):
    """A source folder or a wheel on this machine that is to be installed."""

    path: Path
    extras: str = ""  # As it was typed, such as "[test]".
    editable: bool = False

    def declared_name(self) -> str:
        """Return the name in the folder's pyproject.toml, or an empty text if there is none."""
        try:
            return str(tomllib.loads((self.path / "pyproject.toml").read_text("utf-8-sig"))["project"]["name"])
        except (OSError, ValueError, LookupError, TypeError):
            return ""


class InstallRequest(Struct, kw_only=True):
    """The arguments of one `install`, taken apart."""

    projects: list[LocalProject] = []
    requirements: list[str] = []
    options: list[str] = []  # Each is one word, such as `--group=test`.
    upgrades: bool = False
    # The lines of the requirements and constraints files, and of those that they include, by path.
    files: dict[str, list[str]] = {}
    find_links: list[str] = []

    def arguments(self, wheels: Sequence[Path], for_uv_in_place_of_pip: bool = False) -> list[str]:
        """Return the arguments for the installer, with a wheel in place of each of `projects`."""
        arguments = [*self.options, *self.requirements]
        arguments += [f"{wheel}{project.extras}" for wheel, project in zip(wheels, self.projects, strict=True)]
        if self.upgrades and for_uv_in_place_of_pip:
            # uv's --upgrade would also upgrade the dependencies, which pip leaves alone while they are good enough.
            named = [*self.requirements, *self._listed_requirements()]
            names = {match[0] for line in named if (match := re.match(r"\w[\w.-]*(?=$|[\s\[<>=!~;@])", line))}
            return [*arguments, *(f"--upgrade-package={name}" for name in sorted(names))]
        return [*arguments, "--upgrade"] if self.upgrades else arguments

    def index_settings(self) -> dict[str, str]:
        """Return the options that say where packages come from. They also hold for a project's build requirements."""
        settings: dict[str, list[str]] = {}
        for option, value in map(_split_option, [*self.options, *self.options_in_files()]):
            name = _LONG_NAMES.get(option, option).removeprefix("--")
            if name in ("extra-index-url", "index", "trusted-host"):
                settings.setdefault(name, []).append(value)
            elif name in ("index-url", "default-index", "index-strategy", "exclude-newer", "no-index"):
                settings[name] = [value or "yes"]
        if self.find_links:
            settings["find-links"] = self.find_links
        return {name: " ".join(values) for name, values in settings.items()}

    def options_in_files(self) -> list[str]:
        """Return the lines of the files that do more than name a requirement, as `--no-binary` or a hash does."""
        return [line for lines in self.files.values() for line in lines if re.search(r"^-[^rc]|\s--", line)]

    def _listed_requirements(self) -> Iterator[str]:
        for option in self.options:
            name, _, path = option.partition("=")
            if name == "--group":
                raise NeedsPip("--upgrade with --group")
            if name == "--requirement":
                yield from self.files[os.path.abspath(path)]


def parse_request(arguments: Sequence[str], uses_uv: bool) -> InstallRequest:
    """Take the arguments apart. Raise `NeedsPip` if one of them may affect the result in a way that Lanes cannot key.

    `uses_uv` says whether the session wrote them for uv, and not for pip.
    """
    options = _COMMON_OPTIONS | _UV_OPTIONS if uses_uv else _COMMON_OPTIONS
    flags = _COMMON_FLAGS | _UV_FLAGS if uses_uv else _COMMON_FLAGS
    request = InstallRequest()
    words = iter(arguments)
    for word in words:
        name, value = _split_option(word)
        if not name:
            _add_requirement(request, word, editable=False, uses_uv=uses_uv)
        elif word in _UPGRADE:
            request.upgrades = True
        elif word in flags:
            request.options.append(word)
        elif name in options:
            _add_option(request, name, value or next(words, ""), uses_uv)
        elif word not in _FLAGS_WITHOUT_EFFECT:
            raise NeedsPip(f"the option {name}")
    return request


def _split_option(word: str) -> tuple[str, str]:
    """Return the name and the attached value of `--name=value` or `-nvalue`. Both are empty for any other word."""
    match = re.match(r"(--[\w-]+|-\w)[=\s]*(.*)", word)
    return (match[1], match[2].strip()) if match else ("", "")


def _add_option(request: InstallRequest, name: str, value: str, uses_uv: bool) -> None:
    if name in _EDITABLE:
        _add_requirement(request, value, editable=True, uses_uv=uses_uv)
        return
    if name in _FILE_OPTIONS:
        _read_file(request, value)
        name = "--constraint" if name.lstrip("-").startswith("c") else "--requirement"
    elif name in _FIND_LINKS:
        request.find_links.append(value)
    elif name == "--group":
        _read_file(request, value.rpartition(":")[0] or "pyproject.toml")
    request.options.append(f"{_LONG_NAMES.get(name, name)}={value}")


def _add_requirement(request: InstallRequest, requirement: str, editable: bool, uses_uv: bool) -> None:
    match = re.fullmatch(r"(.*?)(\[[^][]*\])?", requirement, re.DOTALL)
    assert match is not None
    path = Path(os.path.abspath(match[1]))
    is_folder = (editable or match[1].startswith(".") or "/" in match[1]) and os.path.isdir(path)
    is_wheel = path.suffix == ".whl" and os.path.isfile(path)
    if is_wheel or (is_folder and not (uses_uv and _has_uv_sources(path))):
        request.projects.append(LocalProject(path, match[2] or "", editable))
    elif editable:
        request.options.append(f"--editable={requirement}")
    else:
        request.requirements.append(requirement)


def _has_uv_sources(folder: Path) -> bool:
    """Return whether the project may tell uv where its dependencies come from, which its wheel would not say."""
    pyproject = folder / "pyproject.toml"
    return pyproject.is_file() and bool(re.search(rb"tool\.uv\.sources|^\s*sources\b", pyproject.read_bytes(), re.M))


def _read_file(request: InstallRequest, name: str) -> None:
    """Add the lines of a requirements file, and of the files that it includes, to the request."""
    path = os.path.abspath(name)
    if path in request.files:
        return
    try:
        content = Path(path).read_text("utf-8-sig")
    except (OSError, ValueError):
        raise NeedsPip("a requirements file that is not a local UTF-8 file") from None
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in content.splitlines()]
    request.files[path] = list(filter(None, lines))
    for option, value in map(_split_option, lines):
        if option in _FILE_OPTIONS:
            _read_file(request, os.path.join(os.path.dirname(path), value))
        elif option in _FIND_LINKS:
            request.find_links += [value, os.path.join(os.path.dirname(path), value)]
