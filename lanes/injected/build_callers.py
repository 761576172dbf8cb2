"""Knows which part of a folder's listing, or of the variables, some well-known functions really use.

Without this, any file that a test leaves in the project's folder, and any new variable, would outdate the wheel. For a
function that is not known here, everything counts.
"""

from __future__ import annotations

TYPE_CHECKING = False  # Every build loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType

_EVERYTHING = ("*",)

# These modules only pass on what they read. So does a comprehension, which has a frame of its own before Python 3.12.
_PASSING_MODULES = ("os", "glob", "pathlib", "pathlib._local", "collections.abc")
_COMPREHENSIONS = ("<dictcomp>", "<listcomp>", "<genexpr>")

# Each key is a function's top-level package and name. A folder's name is matched with a slash at its end, and `{NAME}`
# stands for the function's local variable of that name.
_NAMES_USED: dict[tuple[str, str], Sequence[str]] = {
    ("glob", "_glob1"): ("{pattern}", "{pattern}/"),
    ("setuptools", "glob1"): ("{pattern}", "{pattern}/"),
    ("setuptools", "_find_iter"): ("*/",),
    ("distutils", "_cs_path_exists"): ("{filename}", "{filename}/"),
    ("importlib", "_fill_cache"): ("*.py", "*.pyc", "*.so", "*/"),
    ("importlib", "children"): ("*-info", "*.egg", "*/"),
    ("importlib_metadata", "children"): ("*-info", "*.egg", "*/"),
    ("setuptools_scm", "discover_egg_info_metadata"): ("*.egg-info/",),
}
_VARIABLES_USED: dict[tuple[str, str], Sequence[str]] = {
    ("distutils", "subst_vars"): (),  # This expands the folders of an installation, which a wheel does not record.
    ("setuptools_scm", "no_git_env"): (),  # This passes the variables to git, whose answers are checked by themselves.
    ("vcs_versioning", "no_git_env"): (),
    ("vcs_versioning", "_search_env_vars_with_prefix"): ("{prefix}*",),
    ("vcs_versioning", "_find_close_env_var_matches"): ("{prefix}*",),
}


def names_used(caller: FrameType) -> Sequence[str]:
    """Return globs for the names that matter to the code that is listing a folder."""
    return _look_up(_NAMES_USED, caller, _EVERYTHING)


def variables_used(caller: FrameType, read: str) -> Sequence[str]:
    """Return globs for the variables that matter to the code that is reading those which match `read`."""
    return _look_up(_VARIABLES_USED, caller, (read,))


def _look_up(table: dict[tuple[str, str], Sequence[str]], caller: FrameType, default: Sequence[str]) -> Sequence[str]:
    frame: FrameType | None = caller
    while frame:
        module = frame.f_globals.get("__name__") or ""
        function = frame.f_code.co_name
        globs = table.get((module.partition(".")[0], function))
        if globs is not None:
            try:
                return [glob.format_map(frame.f_locals) for glob in globs]
            except KeyError:  # This release of the library names its variables differently.
                break
        if module not in _PASSING_MODULES and function not in _COMPREHENSIONS:
            break
        frame = frame.f_back
    return default
