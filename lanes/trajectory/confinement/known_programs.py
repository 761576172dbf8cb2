"""Knows which programs read no file but those that their arguments name. Of any other, Lanes cannot tell."""

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from lanes.trajectory.confinement.path_check import Unplaced


class Behaviour(NamedTuple):
    """What one call of a program does with the paths among its arguments."""

    searches: bool = False  # It may read everything below them, or below the current folder.
    writes: bool = False
    runs_code: bool = False  # It runs code from the workspace, which may open any file.


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These programs open no file at all.
TEXT_PROGRAMS = _words(
    ": basename break continue dirname echo exit expr false hostname id nproc printenv printf pwd seq set sleep tr "
    "true type uname wait which whoami yes"
)
_READERS = _words(
    "[ [[ base64 cat cksum cmp column comm cut date df file fold head hexdump join md5sum nl od paste readlink "
    "realpath rev sha1sum sha256sum stat strings tac tail test wc"
)
_SEARCHERS = _words("diff du find rg tree")
_FILTERS = _words("sort uniq xxd")  # These write a file only if they are told to.
_WRITERS = _words("mkdir rmdir tee touch truncate")
_TREE_WRITERS = _words("chmod cp ln mv rm")
_GREPS = _words("grep egrep fgrep")
_TEST_TOOLS = _words("flake8 make mypy py.test pytest ruff")
_SUBCOMMANDS = {"cargo": "build check test", "go": "build test vet", "npm": "run test"}
_GIT_READERS = _words("blame branch diff grep log ls-files rev-parse show status")
_GIT_WRITERS = _words("add checkout commit init mv reset restore rm stash switch")
_SAFE_MODULES = _words("compileall json py_compile unittest")  # Other standard modules print or run what they are told.
_INTERPRETER = re.compile(r"python[\d.]*|node|(ba|z|da)?sh")

# With these options, a program takes paths from data or starts another program.
_INDIRECT_OPTIONS = {
    "cksum": r"-\w*c\w*|--c.*",
    "cp": r"-\w*[sl]\w*|--(sy|li).*",
    "du": r"--f.*",
    "file": r"-\w*f.*|--f.*",
    "find": r"-(exec|ok|files0|fprint|fls).*",
    "git": r"-O.*|--(op|ext|exec|templ|pathspec-from).*",
    "make": r"-\w*E.*|--ev.*|[^-].*=.*",
    "md5sum": r"-\w*c\w*|--c.*",
    "printf": r"-v.*",
    "rg": r"--(pre|hostname-bin)(=.*)?",
    "sha1sum": r"-\w*c\w*|--c.*",
    "sha256sum": r"-\w*c\w*|--c.*",
    "sort": r"--(fi|co).*",
    "strings": r"@.*",
    "wc": r"--f.*",
}
_PLAIN_ARGUMENT = re.compile(r"[\w./:=,+*\[\]-]*|[\w ]+")
_SED_ADDRESS = r"(?:[\d$,~+!\s]|/(?:\\.|[^/\\\n])*/[IM]*)*"
# This matches any command of sed but `e`, `r`, `R`, `w` and `W`, which run programs or name files.
_SED_COMMAND = re.compile(
    rf"{_SED_ADDRESS}(?:[sy]([^\\\n])(?:(?:\\.|(?!\1)[^\\])*\1){{2}}[gpiImM\d]*|[aic](?:\\.|[^\\\n])*|[pPdDnNqQgGhHx={{}};]|\Z)",
    re.DOTALL,
)
_AWK_INDIRECTION = re.compile(r"system|getline|ARGV|SYMTAB|@|(?<!\|)\|(?!\|)|printf?\b[^;}]*>")


def behaviour_of(program: str, arguments: Sequence[str]) -> Behaviour:
    """Return what a call does with its paths. Raise `Unplaced` if it may also use paths that it is not given."""
    if program in _INDIRECT_OPTIONS and (option := _first_match(_INDIRECT_OPTIONS[program], arguments)):
        raise Unplaced(f"`{program} {option}` may read any file")
    if program in _READERS or program in TEXT_PROGRAMS:
        return Behaviour()
    if program == "ls":
        return Behaviour(searches=bool(_first_match(r"-\w*R\w*|--rec.*", arguments)))
    if program in _GREPS:
        return Behaviour(searches=bool(_first_match(r"-\w*[rRd].*|--(rec|der|di).*", arguments)))
    if program in _SEARCHERS:
        return Behaviour(searches=True, writes=program == "tree" and "-o" in arguments)
    if program in _FILTERS:
        return Behaviour(writes=bool(_first_match(r"-\w*o.*|--o.*", arguments)) or len(_operands(arguments)) > 1)
    if program in _WRITERS or program in _TREE_WRITERS:
        return Behaviour(searches=program in _TREE_WRITERS, writes=True)
    if program == "sed" and _is_plain_sed(arguments):
        return Behaviour(writes=bool(_first_match(r"-[nErsuz]*i.*|--i.*", arguments)))
    if (
        program == "awk"
        and not _first_match(r"-[^Fv].*", arguments)
        and not _AWK_INDIRECTION.search(" ".join(arguments))
    ):
        return Behaviour()
    if program == "git" and arguments and arguments[0] in _GIT_READERS | _GIT_WRITERS:
        return Behaviour(searches=True, writes=arguments[0] in _GIT_WRITERS)
    if arguments in (["--version"], ["--help"]) and "/" not in program:
        return Behaviour()
    if _runs_only_project_code(program, arguments):
        return Behaviour(searches=True, runs_code=True)
    raise Unplaced(f"`{' '.join([program, *arguments[:1]])[:60]}` may read any file")


def script_file(program: str, arguments: Sequence[str]) -> str | None:
    """Return the script that an interpreter is told to run, or None if the call is of another kind."""
    if _INTERPRETER.fullmatch(program) and arguments and not arguments[0].startswith("-"):
        return arguments[0]
    return None


def _first_match(pattern: str, arguments: Sequence[str]) -> str:
    return next((argument for argument in arguments if re.fullmatch(pattern, argument, re.DOTALL)), "")


def _operands(arguments: Sequence[str]) -> list[str]:
    return [argument for argument in arguments if argument == "-" or not argument.startswith("-")]


def _is_plain_sed(arguments: Sequence[str]) -> bool:
    """Return whether sed gets its whole script as arguments, and that script only edits text."""
    scripts = []
    previous = ""
    for argument in arguments:
        if re.fullmatch(r"-[nErsuz]*e", previous):
            scripts.append(argument)
        elif argument.startswith("-") and not re.fullmatch(r"-[nErsuz]*(e|i.*)?|--(in-place.*|quiet)", argument):
            return False
        previous = argument
    for script in scripts or [operand for operand in _operands(arguments) if operand][:1]:
        position = 0
        while position < len(script):
            command = _SED_COMMAND.match(script, position)
            if not command:
                return False
            position = command.end()
    return True


def _runs_only_project_code(program: str, arguments: Sequence[str]) -> bool:
    """Return whether the call runs files of the workspace or an installed tool, and has no code in its arguments."""
    if not all(map(_PLAIN_ARGUMENT.fullmatch, arguments)):
        return False
    if program in _TEST_TOOLS or "/" in program or script_file(program, arguments):
        return True
    if program.startswith("python") and len(arguments) > 1 and arguments[0] == "-m":
        module = arguments[1].partition(".")[0]
        return module in _SAFE_MODULES or module not in {*sys.stdlib_module_names, "pip", "IPython"}
    return bool(arguments) and arguments[0] in _SUBCOMMANDS.get(program, "").split()
