"""Parses a Dockerfile to find the images that it uses, and any syntax in it that only BuildKit understands."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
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
    """One instruction of a Dockerfile, with its continuation lines joined."""

    line: int
    keyword: str  # The keyword is in upper case. That of a trigger has two words, as in "ONBUILD COPY".
    flags: list[str]
    words: list[str]
    has_heredoc: bool = False


class ImageUse(NamedTuple):
    """A reference to an image in a Dockerfile."""

    name: str
    has_platform: bool  # With `FROM --platform`, a local image of this name may be for the wrong platform.


class Stage(NamedTuple):
    """One build stage: a FROM and the instructions up to the next FROM."""

    name: str  # The name is in lower case, and empty if the stage has none.
    instructions: list[Instruction]  # The first instruction is the FROM.


class Dockerfile:
    """A Dockerfile, parsed only as far as Lanes needs. Its mistakes are left for the builder to report."""

    def __init__(self, text: str, args: Mapping[str, str]) -> None:
        lines = re.split(r"\r?\n", text)
        self._args = args
        self._directives = _directives(lines)
        self._instructions = list(_instructions(lines, self._directives.get("escape", "\\")))
        self._stages = _stages(self._instructions)

    def base_argument(self) -> str | None:
        """Return the first build argument that stands for a whole image name, such as BASE in `FROM ${BASE}`."""
        for instruction in self._instructions:
            if instruction.keyword == "FROM" and (variable := _VARIABLE.fullmatch(instruction.words[0])):
                return variable["braced"] or variable["bare"]
        return None

    def images(self, in_every_stage: bool = False) -> list[ImageUse]:
        """Return the images in `FROM`, `COPY --from` and `RUN --mount`, except those with unknown variables.

        By default, only the last stage and the stages that it needs are searched, because BuildKit skips the others.
        """
        stages = self._needed_stages()
        if in_every_stage:
            stages = list(range(len(self._stages)))
        return [use for use in self._image_uses(stages) if _IMAGE_NAME.fullmatch(use.name)]

    def has_unknown_inputs(self) -> bool:
        """Return whether the build has an input whose changes Lanes cannot detect.

        That is an `ADD` of a URL, a `FROM --platform`, an image name with a variable of unknown value, or an `ONBUILD`
        instruction that reads another image or stage.
        """
        stages = self._needed_stages()
        if any(use.has_platform or not _IMAGE_NAME.fullmatch(use.name) for use in self._image_uses(stages)):
            return True
        return any(_has_unknown_input(instruction) for instruction in self._instructions_of(stages))

    def _instructions_of(self, stages: Iterable[int]) -> Iterator[Instruction]:
        for stage in stages:
            yield from self._stages[stage].instructions

    def reads_outside_context(self) -> bool:
        """Return whether the build needs anything besides its own folder: another image, or a file from a URL."""
        return bool(self.images()) or self.has_unknown_inputs()

    def _needed_stages(self) -> list[int]:
        """Return the numbers of the last stage and of all the stages that it is built from."""
        if not self._stages:
            return []
        needed: set[int] = set()
        pending = [len(self._stages) - 1]
        while pending:
            stage = pending.pop()
            if stage not in needed:
                needed.add(stage)
                pending += [each for each in self._inputs_of(stage) if isinstance(each, int)]
        return sorted(needed)

    def _image_uses(self, stages: Iterable[int]) -> list[ImageUse]:
        """Return the images that these stages read."""
        uses: list[ImageUse] = []
        for stage in stages:
            uses += [each for each in self._inputs_of(stage) if isinstance(each, ImageUse)]
        return uses

    def _inputs_of(self, stage: int) -> Iterator[ImageUse | int]:
        """Yield the images that a stage reads, and the numbers of the stages that it reads."""
        names = [each.name for each in self._stages]
        start, *instructions = self._stages[stage].instructions
        parent = _expand(start.words[0], self._global_arguments()) or "$"
        if parent.lower() in names[:stage]:
            yield names.index(parent.lower())
        elif parent != "scratch":
            yield ImageUse(parent, has_platform=bool(start.flags))
        for instruction in instructions:
            if instruction.keyword not in ("COPY", "RUN"):
                continue
            for source in _sources(instruction):
                if source.lower() in names:
                    yield names.index(source.lower())
                elif source.isdecimal() and int(source) < len(names):
                    yield int(source)
                elif source != "scratch" and not source.isdecimal():
                    yield ImageUse(source, has_platform=False)

    def buildkit_syntax(self) -> list[str]:
        """Return a description of each piece of syntax that the classic builder would drop, misread or refuse."""
        descriptions = []
        if "syntax" in self._directives:
            descriptions.append("a `# syntax=` line")
        if "error=true" in self._directives.get("check", "").replace(" ", ""):
            descriptions.append("a `# check=error=true` line")
        in_header = True  # The header is the part before the first FROM.
        for instruction in self._instructions:
            features = [*_buildkit_features(instruction), *self._automatic_arguments(instruction, in_header)]
            descriptions += [f"{feature} on line {instruction.line}" for feature in features]
            if instruction.keyword == "FROM":
                in_header = False
        return descriptions

    def _automatic_arguments(self, instruction: Instruction, in_header: bool) -> Iterator[str]:
        """Yield the arguments, such as TARGETARCH, that BuildKit sets and the classic builder leaves empty."""
        names = []
        if instruction.keyword == "ARG" and not in_header:
            # An argument with a default is written as NAME=VALUE, which the pattern below does not match.
            names = instruction.words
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


def onbuild_dockerfile(triggers: Iterable[str]) -> Dockerfile:
    """Return the instructions that a parent image's `ONBUILD` triggers add to a build."""
    return Dockerfile("\n".join(["FROM scratch", *triggers]), {})


def _directives(lines: list[str]) -> dict[str, str]:
    """Return the parser directives, which count only at the very top."""
    directives = {}
    for line in lines:
        if not (directive := _DIRECTIVE.fullmatch(line)):
            break
        directives[directive[1].lower()] = directive[2]
    return directives


def _instructions(lines: list[str], escape: str) -> Iterator[Instruction]:
    """Yield the instructions in the lines. `escape` is the character that continues a line."""
    pending = deque(lines)
    text = ""
    first_line = 0
    while pending:
        line = pending.popleft().rstrip()
        if not line or line.lstrip().startswith("#"):  # Both may appear inside a continued instruction.
            continue
        if not text:
            first_line = len(lines) - len(pending)
        text += line.removesuffix(escape)
        if line.endswith(escape) and pending:
            continue
        words = _WORD.findall(text)
        text = ""
        if words and words[0].upper() == "ONBUILD":
            trigger = _instruction(first_line, words[1:], pending)
            if trigger:
                yield trigger._replace(keyword=f"ONBUILD {trigger.keyword}")
        elif instruction := _instruction(first_line, words, pending):
            yield instruction


def _instruction(line: int, words: list[str], pending: deque[str]) -> Instruction | None:
    """Return the instruction that `words` form, and remove the lines of its here-documents from `pending`."""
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
    """Return whether `word` starts a here-document, and if so remove the document's lines from `pending`.

    A `<<` whose delimiter never comes is taken for a shift operator, as in $((1 << 4)).
    """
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
    """Yield a description of each feature of the instruction that only BuildKit supports."""
    keyword = instruction.keyword.removeprefix("ONBUILD ")
    if instruction.has_heredoc:
        yield "a here-document"
    for flag in instruction.flags:
        name = flag.partition("=")[0]
        if keyword in _CLASSIC_FLAGS and name not in _CLASSIC_FLAGS[keyword]:
            yield f"{keyword} {name}"
    if keyword == "ADD" and any(_GIT_URL.match(word.lstrip('["')) for word in instruction.words):
        yield "ADD of a git repository"


def _stages(instructions: list[Instruction]) -> list[Stage]:
    """Split the instructions into stages, each of which begins with a FROM."""
    stages: list[Stage] = []
    for instruction in instructions:
        if instruction.keyword == "FROM":
            name = instruction.words[2].lower() if len(instruction.words) == 3 else ""
            stages.append(Stage(name, []))
        if stages:
            stages[-1].instructions.append(instruction)
    return stages


def _has_unknown_input(instruction: Instruction) -> bool:
    """Return whether an instruction adds a URL, or is an `ONBUILD` trigger that reads another image or stage."""
    if instruction.keyword.removeprefix("ONBUILD ") == "ADD":
        return any(_MAY_BE_REMOTE.match(word.lstrip('["')) for word in instruction.words)
    return instruction.keyword.startswith("ONBUILD ") and bool(_sources(instruction))


def _sources(instruction: Instruction) -> list[str]:
    """Return the stages and images that the flags of a COPY or a RUN name."""
    return re.findall(r"""(?:--|[=,"])from=["']?([^\s,"']+)""", " ".join(instruction.flags))


def _expand(word: str, values: Mapping[str, str]) -> str:
    """Return `word` with its variables replaced. An unknown variable becomes `$`, which is invalid in an image name."""

    def value_of(variable: re.Match[str]) -> str:
        name = variable["braced"] or variable["bare"]
        if variable["default"] is None or (_AUTOMATIC_ARGUMENT.fullmatch(name) and name not in values):
            return values.get(name, "$")
        return values.get(name) or variable["default"]

    return _VARIABLE.sub(value_of, word.strip("\"'"))
