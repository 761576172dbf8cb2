"""Goes through the commands of a shell script that an agent has run, and places each path that they use."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanes.system.shell_scanner import SimpleCommand, Word, simple_commands
from lanes.trajectory.confinement.known_programs import TEXT_PROGRAMS, Behaviour, behaviour_of, script_file
from lanes.trajectory.confinement.path_check import PathCheck, Unplaced
from lanes.trajectory.confinement.shell_expansion import Field, expand

_RESERVED_WORDS = ("!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "time")
_LOOPS = ("for", "while", "until")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# These variables change how paths are resolved, or make programs run other code.
_SETTING = re.compile(
    r"PATH|CDPATH|(cd|f)?path|\w*NULLCMD|HOME|IFS|ENV|PS4|PROMPT_COMMAND|ZDOTDIR|(OLD)?PWD|(BASH|LD_|DYLD_|GIT_|XDG_|SHELL|npm_).*"
    r"|PYTHON(STARTUP|INSPECT|BREAKPOINT|WARNINGS|HOME)|.*(PAGER|EDITOR|OPTS|OPTIONS|FLAGS|CONFIG|CONFIG_PATH)"
)
SHELL = re.compile(r"(ba|z|da)?sh")
_TESTS = ("[", "[[", "test")
_BACKGROUND = re.compile(r"(?<![&<>|])&(?![&>])")
_MAX_PASSES = 4


class ShellPaths:
    """Places the paths of scripts. It raises `Escape` at once, and collects what it cannot place in `doubts`."""

    def __init__(self, check: PathCheck) -> None:
        self.doubts: list[str] = []
        self._check = check
        self._is_background = False

    @contextmanager
    def collecting_doubts(self) -> Iterator[None]:
        """End the block at an `Unplaced`, and go on after it. A later path may still prove an escape."""
        try:
            yield
        except Unplaced as doubt:
            self.doubts.append(str(doubt))
        except RecursionError:
            self.doubts.append("a command is nested too deeply")

    def read(self, script: str, in_background: bool = False) -> None:
        """Place the paths of one script."""
        with self.collecting_doubts():
            commands = simple_commands(script)
            operators = _without_words(script, commands)
            self._is_background = in_background or bool(_BACKGROUND.search(operators))
            repeats = any(word.text in _LOOPS for command in commands for word in command.words[:3])
            # In a loop, a later command comes before an earlier one too. So go round until nothing new is learnt.
            for _ in range(_MAX_PASSES):
                before = self._check.state
                for command in commands:
                    with self.collecting_doubts():
                        self._read_command(command, operators)
                if not repeats or self._check.state == before:
                    break
            else:
                raise Unplaced("a loop changes its folder or a variable each time round")
            if re.search(r"\(\(|\(\s*\)|[?*+@!]\(", _without_words(script, commands, keep_ends=True)):
                raise Unplaced("a command has a function, arithmetic or an extended glob")

    def _read_command(self, command: SimpleCommand, operators: str) -> None:
        words = list(command.words)
        has_input = bool(words) and bool(re.search(r"(?<!\|)\|&?[\s({]*\Z", operators[: words[0].start]))
        has_input |= any(operator.startswith("<") for operator, _ in command.redirections)
        while words and words[0].text in _RESERVED_WORDS:
            del words[0]
        try:
            if len(words) > 2 and words[0].text == "for" and words[2].text == "in":
                self._assign(words[1].text, self._expand_all(words[3:]))
            else:
                self._read_words(words, has_input)
        finally:
            self._read_redirections(command)

    def _read_redirections(self, command: SimpleCommand) -> None:
        bodies = iter(command.here_documents)
        for operator, target in command.redirections:
            if operator in ("<<", "<<-"):
                body = next(bodies, Word("", 0)).text
                if not re.search(r"""['"\\]""", target.text) and re.search(r"`|\$[(\[]|\$\{\w*[^\w}]", body):
                    raise Unplaced("a here-document runs a command")
                continue
            for field in self._expand(target.text):
                is_descriptor = operator.endswith("&") and (field.text.isdigit() or field.text == "-")
                if operator == "<<<" or is_descriptor or field.text in ("", os.devnull):
                    continue
                self._check.place(*field, writes=">" in operator)
                if ">" in operator:
                    self._check.note_write()

    def _read_words(self, words: list[Word], has_input: bool) -> None:
        """Read a command's assignments and the wrappers around its program, and then the program's call."""
        while words:
            first = words[0].text
            if assignment := _ASSIGNMENT.fullmatch(first):
                self._assign(assignment[1], self._expand(assignment[2], splits=False))
            elif first == "timeout" and len(words) > 2 and words[1].text[0].isdigit():
                del words[0]
            elif first == "command" and len(words) > 1 and words[1].text == "-v":
                return
            elif first == "export" and all(_ASSIGNMENT.fullmatch(word.text) for word in words[1:]):
                pass
            elif first not in ("env", "/usr/bin/env", "command", "nohup"):
                self._read_call(words, has_input)
                return
            del words[0]

    def _read_call(self, words: list[Word], has_input: bool) -> None:
        check = self._check
        arguments = self._expand_all(words[1:])
        names = self._expand(words[0].text)
        for field in (*names, *arguments):
            if any("/" in name.text or name.text not in TEXT_PROGRAMS for name in names) or field.is_glob:
                with self.collecting_doubts():
                    self._place(field, Behaviour())
        if len(names) != 1 or (names[0].is_glob and names[0].text not in _TESTS):
            raise Unplaced(f"the program {words[0].text} is not known")
        program = check.program_name(names[0].text)
        texts = [field.text for field in arguments]
        if any(re.search(r"\[.*(\$\(|`)", text) for text in texts) and program in (*_TESTS, "printf"):
            raise Unplaced("an array index runs a command")
        if program in ("cd", "pushd") and sum(not word.text.startswith("-") for word in words[1:]) < 2:
            self._change_folder(arguments)
        elif SHELL.fullmatch(program) and len(texts) == 2 and re.fullmatch(r"-[el]*c", texts[0]) and not has_input:
            self.read(texts[1], self._is_background)
        elif program != "popd":
            behaviour = behaviour_of(program, texts)
            if behaviour.runs_code:
                self._check_code(program if "/" in program else script_file(program, texts), program, has_input)
            if behaviour.searches and not behaviour.writes:
                check.place(".", searches=True)
            if behaviour != Behaviour():
                self._apply(program, arguments, behaviour)

    def _apply(self, program: str, arguments: Sequence[Field], behaviour: Behaviour) -> None:
        """Place the arguments of a program that does more than to read them."""
        check = self._check
        if behaviour.writes:
            check.note_write()
        for field in arguments:
            self._place(field, behaviour)
        # Links are followed as they are after the run. A relative one leads elsewhere from each folder that it is in.
        if check.has_made_links and program in ("cp", "git", "ln", "mv", "rm") and behaviour.writes:
            raise Unplaced("a link that it made may have changed since")
        check.has_made_links |= program == "ln"

    def _check_code(self, file: str | None, program: str, has_input: bool) -> None:
        """Raise `Unplaced` unless the code that a call runs is the project's own, as Lanes gave it to the agent."""
        check = self._check
        if check.has_written:
            raise Unplaced(f"`{program}` may have run code that it wrote")
        if has_input or (file and not check.is_in_workspace(file)):
            raise Unplaced(f"`{program}` may read any file")
        check.runs_in_background |= self._is_background

    def _change_folder(self, arguments: Sequence[Field]) -> None:
        targets = [field for field in arguments if not field.text.startswith("-")]  # `cd -` leads to a known folder.
        if not arguments or Field("") in targets:
            targets += self._expand("~")
        for target in targets:
            self._check.change_folder(*target)

    def _assign(self, name: str, values: Sequence[Field]) -> None:
        # An assignment may have been skipped, or may not have lasted, so the variable may also be empty.
        self._check.variables.setdefault(name, {""}).update(field.text for field in values)
        for field in values:
            for entry in field.text.split(os.pathsep):
                self._check.place(entry, field.is_glob, searches=name.endswith("PATH"))
        if _SETTING.fullmatch(name):
            raise Unplaced(f"it set {name}, which can change what commands do")

    def _place(self, field: Field, behaviour: Behaviour) -> None:
        """Place an argument, and the value in it if it is an option such as `--file=PATH` or `-fPATH`."""
        text = field.text
        candidates = {text, text.partition("=")[2], text.removeprefix("@")}
        if option := re.match(r"-[A-Za-z]+", text):
            candidates.update(text[start:] for start in range(2, option.end() + 1))
        for candidate in sorted(candidates - {""}):
            self._check.place(candidate, field.is_glob, behaviour.searches, behaviour.writes)

    def _expand_all(self, words: Sequence[Word]) -> list[Field]:
        fields = []
        for word in words:
            with self.collecting_doubts():
                fields += self._expand(word.text)
        return fields

    def _expand(self, word: str, splits: bool = True) -> list[Field]:
        folders = self._check.folders
        return expand(word, self._check.variables | {"PWD": folders, "OLDPWD": folders}, splits)


def _without_words(script: str, commands: Sequence[SimpleCommand], keep_ends: bool = False) -> str:
    """Return the script with each word overwritten by letters, so that only operators are left in their places.

    With `keep_ends`, the last character of each word stays.
    """
    characters = list(script)
    for command in commands:
        for word in (*command.words, *command.here_documents, *(target for _, target in command.redirections)):
            length = len(word.text) - (keep_ends and bool(word.text))
            characters[word.start : word.start + length] = "x" * length
    return "".join(characters)
