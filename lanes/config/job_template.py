"""A job as it was defined: its keys, before a matrix cell is chosen."""

import math

from msgspec import Struct

from lanes.config.convert import check_keys, convert, keys_of, mapping, read
from lanes.config.model.field_types import Only, applies
from lanes.config.model.job import Job
from lanes.config.model.project import Matrix, ValuesFrom
from lanes.config.nodes import ConfigError, Node
from lanes.config.placeholders import matrix_variable
from lanes.errors import suggest

Keys = dict[str, Node]

JOB_KEYS = {*keys_of(Job), "matrix", "overrides"}
MAX_JOBS = 100_000
TOO_MANY_JOBS = f"the config has more jobs and cells than the limit of {MAX_JOBS:,}."


class JobTemplate(Struct, frozen=True, kw_only=True):
    lane: str
    name: str
    family: str  # the name without the Nox variant
    variant: str = ""
    node: Node
    keys: Keys
    matrix: Matrix | None = None
    overrides: list[tuple[Only, Keys]] = []

    @property
    def id(self) -> str:
        return f"{self.lane}/{self.name}"

    @property
    def layers(self) -> list[Keys]:
        return [self.keys, *(keys for _, keys in self.overrides)]

    @property
    def listed_cells(self) -> int:
        """Before `exclude`, and without the values that a command gives."""
        axes = self.matrix.axes.values() if self.matrix else ()
        return math.prod(len(values) for values in axes if not isinstance(values, ValuesFrom))

    def keys_for(self, cell: dict[str, str]) -> Keys:
        return layered(self.keys, *(keys for only, keys in self.overrides if applies(only, cell)))

    def job(self, cell: dict[str, str]) -> Job:
        keys = self.keys_for(cell)
        keys.pop("matrix", None)
        if "patches" in keys and not keys["patches"].is_null:
            patches = keys["patches"]
            keys["patches"] = patches.holding([patch for patch in _items(patches) if self._is_for(patch, cell)])
            # Every cell works in a copy, even one that no patch is for.
            if _items(patches):
                keys.setdefault("workspace", patches.holding("copy"))
        what = f"job {self.id!r}"
        try:
            return convert(self.node.holding(keys), Job, what, cell)
        except ConfigError as error:
            if error.message.startswith(what):
                raise
            raise ConfigError(error.node, f"{what}: {error.message}") from None

    def _is_for(self, patch: Node, cell: dict[str, str]) -> bool:
        """Another cell's patch may use a matrix name that this cell lacks."""
        node = mapping(patch, "a patch").get("only")
        only = read(node, Only, "'only'") if node else {}
        _check_only(only, node or patch, self.matrix, "'only'")
        return applies(only, cell)

    def error(self, key: str, message: str) -> ConfigError:
        given = [keys[key] for keys in self.layers if key in keys]
        return ConfigError(given[0] if given else self.node, f"job {self.id!r}: {message}")


def job_keys(node: Node, what: str) -> Keys:
    if isinstance(node.value, (str, list)) and not node.is_null:
        raise ConfigError(node, f"{what} must be a mapping of job keys, such as {{run: COMMAND}}.")
    keys = mapping(node, what)
    check_keys(keys, JOB_KEYS, what)
    return keys


def layered(*layers: Keys) -> Keys:
    """A later layer's key replaces an earlier one's, except that `env` is merged by name."""
    keys: Keys = {}
    for layer in layers:
        env = keys.get("env")
        keys |= layer
        if env and "env" in layer:
            keys["env"] = layer["env"].holding(mapping(env, "'env'") | mapping(layer["env"], "'env'"))
    return keys


def template(lane: str, name: str, node: Node, defaults: Keys) -> JobTemplate:
    keys = layered(defaults, job_keys(node, f"job {lane + '/' + name!r}"))
    matrix_node, overrides_node = keys.get("matrix"), keys.pop("overrides", None)
    matrix = _matrix(matrix_node, f"{lane}/{name}") if matrix_node and not matrix_node.is_null else None
    overrides = _overrides(overrides_node, matrix) if overrides_node and not overrides_node.is_null else []
    return JobTemplate(lane=lane, name=name, family=name, node=node, keys=keys, matrix=matrix, overrides=overrides)


def matrix_names(matrix: Matrix | None) -> list[str]:
    return list(dict.fromkeys([*matrix.axes, *(name for cell in matrix.include for name in cell)])) if matrix else []


def _matrix(node: Node, job: str) -> Matrix:
    axes = dict(mapping(node, "'matrix'"))
    lists = {key: axes.pop(key) for key in ("include", "exclude") if key in axes}
    matrix = convert(node.holding(lists | {"axes": node.holding(axes)}), Matrix, "'matrix'")
    for name, values in matrix.axes.items():
        if not values:
            raise ConfigError(axes[name], f"job {job!r}: the matrix has no value for {name!r}.")
        if isinstance(values, tuple) and len(set(values)) < len(values):
            raise ConfigError(axes[name], f"job {job!r}: the matrix lists a value of {name!r} twice.")
    names = matrix_names(matrix)
    if not names:
        raise ConfigError(node, f"job {job!r}: the matrix is empty. Give it a name with values, or remove it.")
    if len(set(map(matrix_variable, names))) < len(names):
        raise ConfigError(node, f"job {job!r}: two matrix names would share one $MATRIX_ variable. Rename one.")
    for only in matrix.exclude:
        _check_only(only, lists["exclude"], matrix, "'exclude'")
    return matrix


def _items(node: Node) -> list[Node]:
    return node.value if isinstance(node.value, list) else [node]


def _overrides(node: Node, matrix: Matrix | None) -> list[tuple[Only, Keys]]:
    overrides = []
    for item in _items(node):
        keys = dict(mapping(item, "an override"))
        check_keys(keys, {*keys_of(Job), "only"}, "an override")
        if "only" not in keys:
            raise ConfigError(item, "an override lacks 'only', which says the cells that it is for.")
        only_node = keys.pop("only")
        only = read(only_node, Only, "'only'")
        _check_only(only, only_node, matrix, "'only'")
        overrides.append((only, keys))
    return overrides


def _check_only(only: Only, node: Node, matrix: Matrix | None, what: str) -> None:
    """A misspelled name or value would apply to no cell, and no one would notice."""
    names = matrix_names(matrix)
    for name, values in only.items():
        if matrix is None or name not in names:
            raise ConfigError(node, f"{what} names {name!r}, which is not in the job's matrix. {suggest(name, names)}")
        axis = matrix.axes.get(name, ())
        listed = (
            [] if isinstance(axis, ValuesFrom) else [*axis, *(cell[name] for cell in matrix.include if name in cell)]
        )
        for value in values:
            if listed and value not in listed:
                raise ConfigError(
                    node, f"{what} has {name}: {value}, which the matrix does not list. {suggest(value, listed)}"
                )


def is_dynamic(matrix: Matrix | None) -> bool:
    return matrix is not None and any(isinstance(values, ValuesFrom) for values in matrix.axes.values())
