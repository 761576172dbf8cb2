"""Renders the recipes that a call of `make` can reach as shell text."""

import re
from itertools import pairwise
from pathlib import Path

from lanes.plan.sharing.job_commands import Words, read_script

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_MAX_EXPANSIONS = 5  # of variables whose values name other variables
_ASSIGNMENT = re.compile(r"(export\s+)?([\w.]+)\s*[:?+]*=\s*(.*)")
_RULE = re.compile(r"([^:#]+)::?([^;]*);?(.*)")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")


def commands_in_makefile(folder: Path, arguments: Words) -> str:
    """Return the recipes of the targets in `arguments` and of their prerequisites. An unknown target takes them all."""
    options = dict(pairwise(arguments))
    folder /= options.get("-C", ".")
    names = [options["-f"]] if "-f" in options else _NAMES
    makefile = _Makefile(folder, "\n".join(read_script(folder / name) for name in names))
    makefile.variables |= dict(word.split("=", 1) for word in arguments if "=" in word)
    values = {options.get(option) for option in ("-C", "-f", "-j")}
    targets = [word for word in arguments if not word.startswith("-") and "=" not in word and word not in values]
    return makefile.commands(targets)


class _Makefile:
    def __init__(self, folder: Path, text: str) -> None:
        self.variables = {"MAKE": "make"}
        self._exported: list[str] = []
        self._prerequisites: dict[str, str] = {}
        self._recipes: dict[str, list[str]] = {}
        for included in re.findall(r"^-?include\s+(\S+)", text, re.MULTILINE):
            text += "\n" + read_script(folder / included)
        targets: list[str] = []
        for line in text.replace("\\\n", " ").splitlines():
            recipe = ""
            if line.startswith("\t"):
                recipe = line
            elif assignment := _ASSIGNMENT.match(line):
                self.variables[assignment[2]] = assignment[3]
                if assignment[1]:
                    self._exported.append(assignment[2])
            elif rule := _RULE.match(line):
                targets, recipe = self._expand(rule[1]).split(), rule[3]
                for target in targets:
                    self._prerequisites[target] = f"{self._prerequisites.get(target, '')} {rule[2]}"
            for target in targets:
                self._recipes.setdefault(target, []).append(recipe.lstrip("\t @+-"))

    def commands(self, targets: list[str]) -> str:
        reached = targets or [target for target in self._recipes if not target.startswith(".")][:1]
        if not self._recipes.keys() >= set(reached):
            reached = list(self._recipes)
        for target in reached:  # grows while it is read
            reached += set(self._expand(self._prerequisites.get(target, "")).split()) - set(reached)
        lines = [f"export {name}=$({name})" for name in self._exported]
        lines += [line for target in reached for line in self._recipes.get(target, ())]
        return _REFERENCE.sub(r"${\1}", self._expand("\n".join(lines))).replace("$$", "$")

    def _expand(self, text: str) -> str:
        for _ in range(_MAX_EXPANSIONS):
            text = _REFERENCE.sub(lambda match: self.variables.get(match[1], match[0]), text)
        return text
