"""Reads a step's output as the runner does."""

import re
from urllib.parse import unquote


class Step:
    def __init__(self, output):
        self.commands = []  # each is a name, properties and data
        self.groups = {}  # the lines of each title
        self.lines = []
        self._group = self._token = None
        for line in re.split(r"\r\n|[\r\n]", output.removesuffix("\n")):
            self._take(line)
        assert self._group is None, "a group was left open"
        assert self._token is None, "commands were left switched off"

    def _take(self, line):
        found = re.match(r"\s*::([^ ]*?)(?: (.*?))?::(.*)", line) or re.search(r"##\[([^ \]]*)( [^\]]*)?\](.*)", line)
        if not found or self._token not in (None, found[1]):
            self.lines.append(line)
            self.groups.get(self._group, []).append(line)
            return
        name, data = found[1].lower(), unquote(found[3])
        if self._token:
            self._token = None
        elif name == "stop-commands":
            self._token = data
        elif name == "group":
            assert self._group is None, "groups cannot nest"
            self._group = data
            self.groups[data] = []
        elif name == "endgroup":
            assert self._group is not None
            self._group = None
        else:
            pairs = (pair.split("=", 1) for pair in (found[2] or "").split(",") if pair)
            self.commands.append((name, {key: unquote(value) for key, value in pairs}, data))

    def all(self, name):
        return [properties | {"data": data} for one, properties, data in self.commands if one == name]
