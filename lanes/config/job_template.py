"""Holds a job as the config defines it, and turns it into the typed job for one cell of its matrix."""

import math

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.convert import check_keys, convert, keys_of, mapping, read
from lanes.config.model.field_types import Only, applies
from lanes.config.model.job import Job
from lanes.config.model.project import Matrix, ValuesFrom
from lanes.config.nodes import ConfigError, Node
from lanes.config.placeholders import matrix_variable
from lanes.errors import suggest

Keys = dict[str, Node]

JOB_KEYS = {*keys_of(Job), "matrix", "overrides"}
PYTHON_AXIS = "python"  # A list in the key `python` becomes the matrix axis of this name.
MAX_JOBS = 100_000
TOO_MANY_JOBS = f"the config has more jobs and cells than the limit of {MAX_JOBS:,}."


class JobTemplate(Struct, frozen=True, kw_only=True):
    """A job's untyped keys with the defaults applied, together with its matrix and its overrides."""

    lane: str
    name: str
    family: str  # The name without the Nox variant, which all variants of the job share.
    variant: str = ""  # The Nox variant, such as "3.12", if the job's session has several.
    node: Node  # The job's definition, for its file and line.
    keys: Keys
    matrix: Matrix | None = None
    overrides: list[tuple[Only, Keys]] = []
    has_python_axis: bool = False  # The key `python` was a list, and now holds the placeholder for that axis.

    @property
    def id(self) -> str:
        return f"{self.lane}/{self.name}"

    @property
    def layers(self) -> list[Keys]:
        """The job's own keys, followed by the keys of each override."""
        return [self.keys, *(keys for _, keys in self.overrides)]

    @property
    def listed_cell_count(self) -> int:
        """The product of the lengths of the matrix's axes. It ignores `include`, `exclude` and `{from: COMMAND}`."""
        if self.matrix is None:
            return 1
        return math.prod(len(values) for values in self.matrix.axes.values() if not isinstance(values, ValuesFrom))

    def without_default_python(self) -> "JobTemplate":
        """Return the job without the `python` that it has from `defaults`, and without the axis that this makes."""
        if "python" not in self.keys or "python" in mapping(self.node, "a job"):
            return self
        matrix = self.matrix
        if matrix and self.has_python_axis:
            axes = {name: values for name, values in matrix.axes.items() if name != PYTHON_AXIS}
            include = tuple(entry for entry in matrix.include if PYTHON_AXIS not in entry)
            matrix = replace(matrix, axes=axes, include=include) if axes or include else None
        keys = {name: node for name, node in self.keys.items() if name != "python"}
        return replace(self, keys=keys, matrix=matrix, has_python_axis=False)

    def keys_for(self, cell: dict[str, str]) -> Keys:
        """Return the job's keys, with the overrides that match the cell applied."""
        matching = [keys for only, keys in self.overrides if applies(only, cell)]
        return layered(self.keys, *matching)

    def job(self, cell: dict[str, str]) -> Job:
        """Return the validated `Job` for one matrix cell. Raise `ConfigError`, naming the job, if a key is wrong."""
        keys = self.keys_for(cell)
        keys.pop("matrix", None)
        if self.has_python_axis and PYTHON_AXIS not in cell:
            raise self.error("matrix", "an entry of 'include' makes a new cell, so it needs a value for 'python'.")
        patches = keys.get("patches")
        if patches and not patches.is_null:
            keys["patches"] = patches.holding([patch for patch in patches.as_list() if self._is_for(patch, cell)])
            # Every cell works in a copy, even a cell to which no patch applies.
            if patches.as_list():
                keys.setdefault("workspace", patches.holding("copy"))
        what = f"job {self.id!r}"
        job_node = self.node.holding(keys)
        try:
            return convert(job_node, Job, what, cell)
        except ConfigError as error:
            if error.node is job_node:  # An error about the job as a whole already names the job.
                raise
            raise ConfigError(error.node, f"{what}: {error.message}") from None

    def _is_for(self, patch: Node, cell: dict[str, str]) -> bool:
        """Return whether the patch applies to the cell.

        This is decided before the patch is converted, because another cell's patch may have a placeholder for a matrix
        name that this cell lacks.
        """
        node = mapping(patch, "a patch").get("only")
        if node is None:
            return True
        only = read(node, Only, "'only'")
        _check_only(only, node, self.matrix, "'only'")
        return applies(only, cell)

    def error(self, key: str, message: str) -> ConfigError:
        """Return an error that points to the first line that sets `key` for this job, or else to the job itself."""
        given = [keys[key] for keys in self.layers if key in keys]
        return ConfigError(given[0] if given else self.node, f"job {self.id!r}: {message}")


def job_keys(node: Node, what: str) -> Keys:
    """Return the members of a job or of `defaults`, after checking that each is a job key."""
    if isinstance(node.value, (str, list)) and not node.is_null:
        raise ConfigError(node, f"{what} must be a mapping of job keys, such as {{run: COMMAND}}.")
    keys = mapping(node, what)
    check_keys(keys, JOB_KEYS, what)
    return keys


def layered(*layers: Keys) -> Keys:
    """Combine layers of job keys. A later layer's key replaces an earlier one's, but `env` is merged by name."""
    keys: Keys = {}
    for layer in layers:
        earlier_env = keys.get("env")
        keys |= layer
        if earlier_env and "env" in layer:
            variables = mapping(earlier_env, "'env'") | mapping(layer["env"], "'env'")
            keys["env"] = layer["env"].holding(variables)
    return keys


def template(lane: str, name: str, node: Node, defaults: Keys) -> JobTemplate:
    """Return the template for the job that `node` defines, on top of the `defaults`."""
    job_id = f"{lane}/{name}"
    keys = layered(defaults, job_keys(node, f"job {job_id!r}"))
    has_python_axis = "python" in keys and isinstance(keys["python"].value, list)
    if has_python_axis:
        keys = _with_python_axis(keys, job_id)
    matrix = None
    if "matrix" in keys and not keys["matrix"].is_null:
        matrix = _matrix(keys["matrix"], job_id)
    overrides = []
    overrides_node = keys.pop("overrides", None)
    if overrides_node and not overrides_node.is_null:
        overrides = _overrides(overrides_node, matrix)
    return JobTemplate(
        lane=lane,
        name=name,
        family=name,
        node=node,
        keys=keys,
        matrix=matrix,
        overrides=overrides,
        has_python_axis=has_python_axis,
    )


def _with_python_axis(keys: Keys, job: str) -> Keys:
    """Return the keys with the list in `python` moved to the matrix, as its first axis."""
    versions = keys["python"]
    matrix = keys["matrix"] if "matrix" in keys and not keys["matrix"].is_null else versions.holding({})
    axes = mapping(matrix, "'matrix'")
    if PYTHON_AXIS in axes:
        raise ConfigError(
            axes[PYTHON_AXIS],
            f"job {job!r}: the list in 'python' is the matrix axis 'python' already. Remove one of the two.",
        )
    return keys | {
        "python": versions.holding("${{ matrix.python }}"),
        "matrix": matrix.holding({PYTHON_AXIS: versions} | axes),
    }


def matrix_names(matrix: Matrix | None) -> list[str]:
    """Return the names of the matrix's axes, followed by the names that only `include` has."""
    if matrix is None:
        return []
    names = list(matrix.axes)
    for cell in matrix.include:
        names += cell
    return list(dict.fromkeys(names))


def _matrix(node: Node, job: str) -> Matrix:
    """Convert and check the `matrix` key of the job with the id `job`."""
    axes = dict(mapping(node, "'matrix'"))
    members: Keys = {}
    for key in ("include", "exclude"):
        if key in axes:
            members[key] = axes.pop(key)
    members["axes"] = node.holding(axes)
    matrix = convert(node.holding(members), Matrix, "'matrix'")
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
        _check_only(only, members["exclude"], matrix, "'exclude'")
    return matrix


def _overrides(node: Node, matrix: Matrix | None) -> list[tuple[Only, Keys]]:
    """Convert and check the `overrides` key. Return each entry's `only` with its job keys."""
    overrides = []
    for item in node.as_list():
        keys = dict(mapping(item, "an override"))
        check_keys(keys, {*keys_of(Job), "only"}, "an override")
        if "only" not in keys:
            raise ConfigError(item, "an override lacks 'only', which says the cells that it is for.")
        if "python" in keys and isinstance(keys["python"].value, list):
            raise ConfigError(keys["python"], "an override takes one Python. Put the list in the job's own 'python'.")
        only_node = keys.pop("only")
        only = read(only_node, Only, "'only'")
        _check_only(only, only_node, matrix, "'only'")
        overrides.append((only, keys))
    return overrides


def _check_only(only: Only, node: Node, matrix: Matrix | None, what: str) -> None:
    """Raise `ConfigError` if an `only` or `exclude` entry has a name or a value that the matrix does not list.

    A misspelt condition would otherwise match no cell, and nobody would notice.
    """
    names = matrix_names(matrix)
    for name, values in only.items():
        if matrix is None or name not in names:
            raise ConfigError(node, f"{what} names {name!r}, which is not in the job's matrix. {suggest(name, names)}")
        listed = _listed_values(matrix, name)
        for value in values:
            if listed and value not in listed:
                raise ConfigError(
                    node, f"{what} has {name}: {value}, which the matrix does not list. {suggest(value, listed)}"
                )


def _listed_values(matrix: Matrix, name: str) -> list[str]:
    """Return the values that the axes and `include` give to a name, or [] if its values come from a command."""
    axis = matrix.axes.get(name, ())
    if isinstance(axis, ValuesFrom):
        return []
    included = [cell[name] for cell in matrix.include if name in cell]
    return [*axis, *included]


def is_dynamic(matrix: Matrix | None) -> bool:
    """Return whether an axis of the matrix gets its values from a command."""
    return matrix is not None and any(isinstance(values, ValuesFrom) for values in matrix.axes.values())
