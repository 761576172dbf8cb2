"""Extracts from a Makefile, as shell text, the recipes that one `make` command may run."""

import re
from itertools import pairwise
from pathlib import Path

from lanes.plan.sharing.script_files import read_script
from lanes.plan.sharing.shell_words import Words

_DEFAULT_FILES = ("GNUmakefile", "makefile", "Makefile")
_MAX_EXPANSION_DEPTH = 5  # A variable's value may refer to other variables, or to itself.
_ASSIGNMENT = re.compile(r"(?P<export>export\s+)?(?P<name>[\w.]+)\s*[:?+]*=\s*(?P<value>.*)")
_RULE = re.compile(r"(?P<targets>[^:#]+)::?(?P<prerequisites>[^;]*);?(?P<recipe>.*)")
_VARIABLE_REFERENCE = re.compile(r"\$[({](\w+)[)}]")


def commands_in_makefile(folder: Path, arguments: Words) -> str:
    """Return the recipes that `make ARGUMENTS` may run in `folder`: those of the targets and their prerequisites.

    If a target has no rule of its own in the Makefile, this returns all recipes.
    """
    word_after = dict(pairwise(arguments))
    folder /= word_after.get("-C", ".")
    file_names = [word_after["-f"]] if "-f" in word_after else _DEFAULT_FILES
    makefile = _Makefile(folder, "\n".join(read_script(folder / name) for name in file_names))

    option_values = {word_after.get(option) for option in ("-C", "-f", "-j")}
    targets = []
    for word in arguments:
        if "=" in word:
            name, _, value = word.partition("=")
            makefile.variables[name] = value
        elif not word.startswith("-") and word not in option_values:
            targets.append(word)
    return makefile.commands(targets)


class _Makefile:
    """The variables and rules of a Makefile and of the files that it includes. Conditions are not evaluated."""

    def __init__(self, folder: Path, text: str) -> None:
        self.variables = {"MAKE": "make"}
        self._exported: list[str] = []
        self._prerequisites: dict[str, str] = {}  # By target. The text may still refer to variables.
        self._recipes: dict[str, list[str]] = {}  # By target.
        for included in re.findall(r"^-?include\s+(\S+)", text, re.MULTILINE):
            text += "\n" + read_script(folder / included)
        self._parse(text)

    def commands(self, targets: list[str]) -> str:
        """Return the exported variables, and the recipes that the targets reach, as shell text."""
        lines = [f"export {name}=$({name})" for name in self._exported]
        for target in self._reachable_targets(targets):
            lines += self._recipes.get(target, [])
        text = self._expand("\n".join(lines))
        # To the shell, $(NAME) would be a command, so an unknown variable is rewritten as ${NAME}.
        return _VARIABLE_REFERENCE.sub(r"${\1}", text).replace("$$", "$")

    def _parse(self, text: str) -> None:
        current_targets: list[str] = []
        for line in text.replace("\\\n", " ").splitlines():
            recipe = ""
            if line.startswith("\t"):
                recipe = line
            elif assignment := _ASSIGNMENT.match(line):
                self.variables[assignment["name"]] = assignment["value"]
                if assignment["export"]:
                    self._exported.append(assignment["name"])
            elif rule := _RULE.match(line):
                current_targets = self._expand(rule["targets"]).split()
                recipe = rule["recipe"]
                for target in current_targets:
                    self._prerequisites[target] = f"{self._prerequisites.get(target, '')} {rule['prerequisites']}"
            for target in current_targets:
                self._recipes.setdefault(target, []).append(recipe.lstrip("\t @+-"))

    def _reachable_targets(self, targets: list[str]) -> list[str]:
        """Return the targets and their prerequisites, at any depth.

        With no targets, start at the Makefile's first. If a requested target has no rule, return every target.
        """
        reached = list(targets)
        if not reached:
            ordinary_targets = [target for target in self._recipes if not target.startswith(".")]
            reached = ordinary_targets[:1]
        if any(target not in self._recipes for target in reached):
            reached = list(self._recipes)
        for target in reached:  # The loop also visits the targets that it appends.
            prerequisites = self._expand(self._prerequisites.get(target, "")).split()
            reached += set(prerequisites).difference(reached)
        return reached

    def _expand(self, text: str) -> str:
        for _ in range(_MAX_EXPANSION_DEPTH):
            text = _VARIABLE_REFERENCE.sub(lambda match: self.variables.get(match[1], match[0]), text)
        return text
