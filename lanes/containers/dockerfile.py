"""Reads from a Dockerfile the images that it uses, and the syntax that only BuildKit understands."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_DIRECTIVE = re.compile(r"\s*#\s*(syntax|escape|check)\s*=\s*(.+?)\s*", re.IGNORECASE)
_WORD = re.compile(r"""(?:<<-?\s*)?(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+""")
_HEREDOC = re.compile(r"\d*<<(?P<strips_tabs>-?)\s*(?P<delimiter>[^<]+)")
_VARIABLE = re.compile(r"\$(?:\{(?P<braced>\w+)(?::-(?P<default>[^{}]*))?\}|(?P<bare>\w+))")
_VARIABLE_NAME = re.compile(r"\$\{?(\w+)")
_IMAGE_NAME = re.compile(r"[\w./:@-]+")
_GIT_URL = re.compile(r"git@|git://|ssh://|https?://[^#?]*\.git([#?]|$)")
_MAY_BE_REMOTE = re.compile(r"\w+://|git@|\$")
_AUTOMATIC_ARGUMENT = re.compile(r"(BUILD|TARGET)(PLATFORM|OS|OSVERSION|ARCH|VARIANT)|TARGETSTAGE")
# The classic builder knows no other flag of these instructions.
_CLASSIC_FLAGS = {"RUN": (), "COPY": ("--from", "--chown"), "ADD": ("--chown",)}


class Instruction(NamedTuple):
    line: int
    keyword: str  # in upper case
    flags: list[str]
    words: list[str]
    has_heredoc: bool = False


class ImageUse(NamedTuple):
    name: str
    has_platform: bool  # `FROM --platform` may ask for another image than the one that the daemon has by this name


class Dockerfile:
    """A Dockerfile, read as far as Lanes needs. What is wrong with it is left for the builder to report."""

    def __init__(self, text: str, args: Mapping[str, str]) -> None:
        lines = re.split(r"\r?\n", text)
        self._args = args
        self._directives = _directives(lines)
        self._instructions = list(_instructions(lines, self._directives.get("escape", "\\")))

    def base_argument(self) -> str | None:
        """Return the first build argument that is the whole image of a FROM."""
        for instruction in self._instructions:
            if instruction.keyword == "FROM" and (variable := _VARIABLE.fullmatch(instruction.words[0])):
                return variable["braced"] or variable["bare"]
        return None

    def images(self) -> list[ImageUse]:
        """Return the images in `FROM`, `COPY --from` and `RUN --mount`, as far as their names can be told."""
        return [use for use in self._image_uses() if _IMAGE_NAME.fullmatch(use.name)]

    def has_unknown_inputs(self) -> bool:
        """Return whether it uses an image that only the builder can identify, or adds a file from a URL."""
        if any(use.has_platform or not _IMAGE_NAME.fullmatch(use.name) for use in self._image_uses()):
            return True
        added = [word for each in self._instructions if each.keyword == "ADD" for word in each.words]
        return any(_MAY_BE_REMOTE.match(word.lstrip('["')) for word in added)

    def _image_uses(self) -> list[ImageUse]:
        values = self._global_arguments()
        stages = {"scratch"}
        every_stage = {_stage_name(each) for each in self._instructions}
        uses = []
        for instruction in self._instructions:
            if instruction.keyword == "FROM":
                name = _expand(instruction.words[0], values)
                if name.lower() not in stages:
                    uses.append(ImageUse(name, has_platform=bool(instruction.flags)))
                stages.add(_stage_name(instruction))
            for source in _sources(instruction):
                if source.lower() not in stages | every_stage and not source.isdecimal():
                    uses.append(ImageUse(source, has_platform=False))
        return uses

    def buildkit_syntax(self) -> list[str]:
        """Describe each thing that the classic builder would drop, misread or refuse."""
        found = []
        if "syntax" in self._directives:
            found.append("a `# syntax=` line")
        if "error=true" in self._directives.get("check", "").replace(" ", ""):
            found.append("a `# check=error=true` line")
        in_header = True
        for instruction in self._instructions:
            features = [*_buildkit_features(instruction), *self._automatic_arguments(instruction, in_header)]
            found += [f"{feature} on line {instruction.line}" for feature in features]
            in_header = in_header and instruction.keyword != "FROM"
        return found

    def _automatic_arguments(self, instruction: Instruction, in_header: bool) -> Iterator[str]:
        """Yield the arguments, such as TARGETARCH, that BuildKit sets and the classic builder leaves empty."""
        names = []
        if instruction.keyword == "ARG" and not in_header:
            names = instruction.words  # one with a default is NAME=VALUE, which the pattern below does not match
        elif instruction.keyword in ("ARG", "FROM"):
            names = _VARIABLE_NAME.findall(" ".join([*instruction.flags, *instruction.words]))
        for name in names:
            if _AUTOMATIC_ARGUMENT.fullmatch(name) and name not in self._global_arguments():
                yield f"the automatic argument {name}"

    def _global_arguments(self) -> dict[str, str]:
        """Return the build's arguments, and the defaults of those declared before the first FROM."""
        values = dict(self._args)
        for instruction in self._instructions:
            if instruction.keyword != "ARG":
                break
            for word in instruction.words:
                name, has_default, default = word.partition("=")
                if has_default and name not in self._args:
                    values[name] = _expand(default, values)
        return values


def _directives(lines: list[str]) -> dict[str, str]:
    """Return the parser directives, which count only at the very top."""
    directives = {}
    for line in lines:
        if not (directive := _DIRECTIVE.fullmatch(line)):
            break
        directives[directive[1].lower()] = directive[2]
    return directives


def _instructions(lines: list[str], escape: str) -> Iterator[Instruction]:
    pending = deque(lines)
    text, first_line = "", 0
    while pending:
        line = pending.popleft().rstrip()
        if not line or line.lstrip().startswith("#"):  # both may stand inside a continued instruction
            continue
        if not text:
            first_line = len(lines) - len(pending)
        text += line.removesuffix(escape)
        if line.endswith(escape) and pending:
            continue
        words, text = _WORD.findall(text), ""
        if words and words[0].upper() == "ONBUILD":
            trigger = _instruction(first_line, words[1:], pending)
            if trigger:
                yield trigger._replace(keyword=f"ONBUILD {trigger.keyword}")
        elif instruction := _instruction(first_line, words, pending):
            yield instruction


def _instruction(line: int, words: list[str], pending: deque[str]) -> Instruction | None:
    """Make an instruction of its words, and take the text of its here-documents out of `pending`."""
    if not words:
        return None
    keyword, *words = words
    flags = []
    while words and words[0].startswith("--"):
        flags.append(words.pop(0))
    if not words:
        return None
    has_heredoc = False
    if keyword.upper() in ("RUN", "COPY", "ADD"):
        for word in words:
            has_heredoc |= _skip_heredoc(word, pending)
    return Instruction(line, keyword.upper(), flags, words, has_heredoc)


def _skip_heredoc(word: str, pending: deque[str]) -> bool:
    """Return whether `word` starts a here-document. One that never ends is taken for a shift, as in $((1 << 4))."""
    if not (heredoc := _HEREDOC.fullmatch(word)):
        return False
    delimiter = re.sub(r"""["'\\]""", "", heredoc["delimiter"])
    indent = "\t" if heredoc["strips_tabs"] else ""
    for index, line in enumerate(pending):
        if line.lstrip(indent) == delimiter:
            for _ in range(index + 1):
                pending.popleft()
            return True
    return False


def _buildkit_features(instruction: Instruction) -> Iterator[str]:
    keyword = instruction.keyword.removeprefix("ONBUILD ")
    if instruction.has_heredoc:
        yield "a here-document"
    for flag in instruction.flags:
        name = flag.partition("=")[0]
        if keyword in _CLASSIC_FLAGS and name not in _CLASSIC_FLAGS[keyword]:
            yield f"{keyword} {name}"
    if keyword == "ADD" and any(_GIT_URL.match(word.lstrip('["')) for word in instruction.words):
        yield "ADD of a git repository"


def _stage_name(instruction: Instruction) -> str:
    if instruction.keyword == "FROM" and len(instruction.words) == 3:
        return instruction.words[2].lower()
    return ""


def _sources(instruction: Instruction) -> list[str]:
    """Return the stages and images that a COPY or a RUN reads from."""
    if instruction.keyword not in ("COPY", "RUN"):
        return []
    return re.findall(r"""(?:--|[=,"])from=["']?([^\s,"']+)""", " ".join(instruction.flags))


def _expand(word: str, values: Mapping[str, str]) -> str:
    """Replace the variables in `word`. One that has no known value leaves a `$`, which no image's name has."""

    def value_of(variable: re.Match[str]) -> str:
        name = variable["braced"] or variable["bare"]
        if variable["default"] is None or (_AUTOMATIC_ARGUMENT.fullmatch(name) and name not in values):
            return values.get(name, "$")
        return values.get(name) or variable["default"]

    return _VARIABLE.sub(value_of, word.strip("\"'"))
