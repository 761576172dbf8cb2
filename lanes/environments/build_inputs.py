"""Holds the record of what a build has used, and finds the first of those things that has changed since."""

import os
import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from hashlib import pbkdf2_hmac
from pathlib import Path

import msgspec

from lanes.injected.build_file_states import content_of, kind_of, names_in
from lanes.injected.build_git_queries import ask
from lanes.system.inherited_variables import NEVER_IN_A_KEY, SESSION_HANDLES

# Python and the system read these without going through `os.environ`, so they count for every build.
_ALWAYS_READ = ("PYTHON", "LANG", "LC_", "LD_", "DYLD_", "TZ")
# These differ between the jobs of one run, or when the package index is away.
_NEVER_COUNTED = ("UV_OFFLINE", "UV_CONFIG_FILE", "UV_PROJECT_ENVIRONMENT", "LANES_", "PYTHONHASHSEED")
# A variable may hold a password, which could be guessed from a fast digest.
_DIGEST_ROUNDS = 10_000
_MAX_VARIABLES_NAMED = 4

# Tools leave these in a project as it is tested, and no wheel is made from them.
_TOOL_OUTPUT = (".nox/", ".lanes/", ".tox/", ".*_cache/", ".hypothesis/", ".coverage", ".coverage.*")
_VERSION_CONTROL = (".git/", ".hg/")

_Answer = tuple[str, tuple[str, ...], str, str]  # A folder, a command, its input and the digest of its answer.

_RANDOM_SOURCES = {"import random", "import secrets", "import uuid", ".urandom"}
_TIME_MODULES = {"import time", "import datetime"}
_CLOCK_READERS = {".now", ".utcnow", ".time", ".time_ns", ".strftime", ".gmtime", ".localtime", ".ctime"}


class Used(msgspec.Struct):
    """What `build_observer` has seen a build use. All paths are absolute."""

    contents: dict[str, str]
    kinds: dict[str, str]
    listings: list[tuple[str, list[str], list[str]]]  # A folder, the globs for the names that count, and its names.
    variables: list[str]  # These are globs.
    git_answers: list[_Answer]
    compiler_answers: list[_Answer]
    programs: list[str]
    unobservable: str
    code_names: list[str]  # The names in the project's own code that the build has run, such as `setup.py`.

    @property
    def blind_spot(self) -> str:
        """What the build does that hides its inputs, as in "runs gcc". This is empty if all inputs are known."""
        if self.programs:
            return f"runs {', '.join(self.programs)}"
        names = set(self.code_names)
        if names & _RANDOM_SOURCES:
            return "may use random numbers"
        if names & _TIME_MODULES and names & _CLOCK_READERS:
            return "may read the clock"
        return self.unobservable


class Inputs(msgspec.Struct):
    """The state of everything that a build has depended on."""

    used: Used
    run_id: str
    date: str
    variable_names: list[str]  # Those of the variables that count which were set.
    variable_salt: bytes
    variable_digest: bytes
    tree: dict[str, int]  # For a build with a blind spot, the change time of each file in the source folder.


def record_inputs(used: Used, source: Path, env: Mapping[str, str], date: str) -> Inputs:
    """Return the inputs of a build that has just ended. `date` is what `today` returned before it began."""
    variables = _counted_variables(used, env)
    salt = os.urandom(16)
    tree = _change_times(source, used) if used.blind_spot else {}
    return Inputs(used, env["LANES_RUN_ID"], date, sorted(variables), salt, _slow_digest(variables, salt), tree)


def today() -> str:
    """Return the local date and that in UTC."""
    return f"{time.strftime('%F')} {time.strftime('%F', time.gmtime())}"


def changed_file(inputs: Inputs, source: Path, env: Mapping[str, str]) -> str | None:
    """Return which file has changed since the build, or why that cannot be known, or None if none has changed."""
    used = inputs.used
    for path, content in used.contents.items():
        if (current := content_of(path)) != content:
            return _describe_change(path, source, existed=bool(content), exists=bool(current))
    for folder, patterns, names in used.listings:
        for name in sorted(set(names).symmetric_difference(names_in(folder))):
            if _matches(name, patterns) and not (folder == str(source) and _matches(name, _TOOL_OUTPUT)):
                return _describe_change(f"{folder}/{name}", source, existed=name in names, exists=name not in names)
    for path, kind in used.kinds.items():
        if (current := kind_of(path)) != kind:
            return _describe_change(path, source, existed=bool(kind), exists=bool(current))
    if not used.blind_spot:
        return None
    if inputs.run_id != env["LANES_RUN_ID"]:
        return f"its build {used.blind_spot}, and may depend on files that Lanes cannot see"
    tree = _change_times(source, used)
    for path, _ in sorted(tree.items() ^ inputs.tree.items()):
        return _describe_change(path, source, existed=path in inputs.tree, exists=path in tree)
    return None


def changed_variable(inputs: Inputs, env: Mapping[str, str]) -> str | None:
    """Return which variable has changed since the build, or None if none that the build has read."""
    variables = _counted_variables(inputs.used, env)
    for name in sorted(variables.keys() ^ set(inputs.variable_names)):
        return f"${name} is now set" if name in variables else f"${name} is no longer set"
    if _slow_digest(variables, inputs.variable_salt) == inputs.variable_digest:
        return None
    if len(variables) > _MAX_VARIABLES_NAMED:
        return "an environment variable has changed"
    return " or ".join(f"${name}" for name in sorted(variables)) + " has changed"


def changed_answer(inputs: Inputs, env: Mapping[str, str]) -> str | None:
    """Return which answer of git or of a compiler has changed, or that the date has if it may be in the wheel."""
    used = inputs.used
    # setuptools-scm puts the date into the version of a checkout that has uncommitted changes.
    may_use_date = used.git_answers or not _TIME_MODULES.isdisjoint(used.code_names)
    if may_use_date and inputs.date != today():
        return "the date has changed"
    for folder, argv, stdin, answer in dict.fromkeys(used.git_answers):
        if ask(folder, argv, stdin, {**env, "LC_ALL": "C"}) != answer:
            return "the commit, the tags or the status of the git repository have changed"
    for folder, argv, stdin, answer in used.compiler_answers:
        if ask(folder, argv, stdin, env) != answer:
            return "a source file of an extension, a header or the compiler has changed"
    return None


def _describe_change(path: str, source: Path, *, existed: bool, exists: bool) -> str:
    name = path.removeprefix(f"{source}/")
    if existed == exists:
        return f"{name} has changed"
    return f"{name} is new" if exists else f"{name} is gone"


def _matches(name: str, patterns: list[str] | tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _counted_variables(used: Used, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that the build may have read, with the values that count."""
    globs = ["*"] if used.blind_spot else [glob for glob in used.variables if "*" in glob]
    variables = {}
    for name, value in env.items():
        if name in NEVER_IN_A_KEY or name.startswith(_NEVER_COUNTED):
            continue
        if name in used.variables or name.startswith(_ALWAYS_READ) or _matches(name, globs):
            variables[name] = "" if name in SESSION_HANDLES else value
    return variables


def _slow_digest(variables: Mapping[str, str], salt: bytes) -> bytes:
    text = "\0".join(f"{name}={variables[name]}" for name in sorted(variables))
    return pbkdf2_hmac("sha256", os.fsencode(text), salt, _DIGEST_ROUNDS)


def _change_times(source: Path, used: Used) -> dict[str, int]:
    """Return the change time of each file in the source folder, outside virtual environments and tools' caches.

    A file whose content the observer has recorded is left out, because the next build may write it again.
    """
    times = {}
    pending = [str(source)]
    while pending:
        folder = pending.pop()
        names = names_in(folder)
        if folder != str(source) and ("pyvenv.cfg" in names or "CACHEDIR.TAG" in names or folder.endswith(".egg-info")):
            continue
        for name in names:
            path = os.path.join(folder, name.removesuffix("/"))
            if name.startswith(".") and _matches(name, _TOOL_OUTPUT + _VERSION_CONTROL):
                continue
            if name.endswith("/") and not os.path.islink(path):
                pending.append(path)
            elif path not in used.contents and os.path.exists(path):
                times[path] = os.stat(path).st_ctime_ns
    return times
