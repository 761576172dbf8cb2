"""Reads tox's TOML format, and gives its values as the lines that the INI format would have."""

import shlex
from itertools import product
from typing import Any

from lanes.config.tox_ini import number_range

Table = dict[str, Any]

_MAX_REFERENCE_DEPTH = 10  # Settings may refer to each other in a cycle.
_UNKNOWN = "{unknown}"  # This stands for a value that only tox can work out.


class ToxToml:
    """The settings in a tox.toml, or in the `[tool.tox]` of pyproject.toml."""

    has_tox_settings = True

    def __init__(self, table: Table) -> None:
        self._table = table
        self._templates: dict[str, Table] = {}  # The `env_base` table that generates each name.
        for prefix, template in table.get("env_base", {}).items():
            groups = template.get("factors", [])
            if all(isinstance(factor, str) for factor in groups):
                groups = [groups]
            for name in _product([[prefix], *groups]):
                self._templates[name] = template

    def default_names(self) -> list[str]:
        """Return the names in `env_list`."""
        return self._names(self._table.get("env_list", self._table.get("envlist", [])))

    def described_names(self) -> list[str]:
        """Return the names of the environments that have a table, or that an `env_base` table generates."""
        return [*self._table.get("env", {}), *self._templates]

    def core_setting(self, *keys: str) -> list[str]:
        """Return the lines of a top-level setting. `keys` are its spellings."""
        return self._lines(_first_value([self._table], keys))

    def setting(self, environment: str, *keys: str) -> list[str]:
        """Return the lines of an environment's setting. `keys` are its spellings."""
        return self._lines(_first_value(self._tables_of(environment), keys))

    def names_in(self, environment: str, key: str) -> list[str]:
        """Return the names of environments that a setting such as `depends` lists."""
        return self._names(_first_value(self._tables_of(environment), (key,)))

    def _tables_of(self, environment: str) -> list[Table]:
        environments = self._table.get("env", {})
        own = environments.get(environment, {})
        tables = [own, self._templates.get(environment, {})]
        for base in own.get("base", ["env_run_base"]):
            tables.append(environments.get(base.removeprefix("env."), self._table.get(base, {})))
        return tables

    def _names(self, value: object) -> list[str]:
        names: list[str] = []
        for item in self._items(value, depth=0):
            if isinstance(item, dict) and "product" in item:
                names += [name for name in _product(item["product"]) if name not in item.get("exclude", [])]
            else:
                names += _factors(item)
        return list(dict.fromkeys(names))

    def _lines(self, value: object) -> list[str]:
        lines = []
        for item in self._items(value, depth=0):
            if isinstance(item, list):
                lines.append(" ".join(map(_word, self._items(item, depth=0))))
            elif isinstance(item, dict):
                lines += [f"{name} = {self._text(value, depth=0)}" for name, value in item.items()]
            else:
                lines.append(str(item))
        return lines

    def _text(self, value: object, depth: int) -> str:
        return " ".join(map(str, self._items(value, depth)))

    def _items(self, value: object, depth: int) -> list[Any]:
        """Return the items of a list, or the one value of another kind, with tox's `replace` tables worked out."""
        items = []
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and "replace" in item:
                items += self._replacement(item, depth + 1)
            else:
                items.append(item)
        return items

    def _replacement(self, table: Table, depth: int) -> list[Any]:
        if table["replace"] == "posargs":
            default = self._items(table.get("default", []), depth)
            if any(isinstance(item, list) for item in default):  # The arguments replace whole commands.
                return default
            return [_Posargs(" ".join(map(_word, default)))]
        if table["replace"] == "env":
            return [f"{{env:{table['name']}:{self._text(table.get('default', []), depth)}}}"]
        if table["replace"] != "ref" or depth > _MAX_REFERENCE_DEPTH:
            return [_UNKNOWN]
        if "of" not in table:
            return self._items(_first_value(self._tables_of(table["env"]), (table["key"],)), depth)
        value: Any = {"tool": {"tox": self._table}} | self._table
        for key in table["of"]:
            if key not in value:
                return [_UNKNOWN]
            value = value[key]
        return self._items(value, depth)


class _Posargs(str):
    """The place of the posargs in a command. The text is what stands there if there are none."""


def _word(item: object) -> str:
    if isinstance(item, _Posargs):
        return f"{{posargs:{item}}}"
    text = str(item)
    return shlex.quote(text) if " " in text else text


def _first_value(tables: list[Table], keys: tuple[str, ...]) -> object:
    for table in tables:
        for key in keys:
            if key in table:
                return table[key]
    return []


def _product(groups: list[Any]) -> list[str]:
    return ["-".join(factors) for factors in product(*map(_factors, groups))]


def _factors(group: object) -> list[str]:
    """Return the factors of one group: a name, a list, a range, or a table that gives one of these a label."""
    if isinstance(group, list):
        return list(map(str, group))
    if not isinstance(group, dict):
        return [str(group)]
    if "prefix" in group:
        return [f"{group['prefix']}{number}" for number in number_range(group.get("start"), group.get("stop"))]
    return _factors(group.get("values") or next(iter(group.values()), []))
