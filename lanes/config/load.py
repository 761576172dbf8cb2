"""Loads `lanes.yaml` and the noxfile, and combines them into one `Project`."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from lanes.config.convert import check_keys, convert, keys_of, mapping, read_plugin_name
from lanes.config.job_template import MAX_JOBS, TOO_MANY_JOBS, JobTemplate, Keys, job_keys, layered, template
from lanes.config.locate import NOXFILE, find_root, noxfile_uses_lanes, yaml_document, yaml_file
from lanes.config.model.field_types import ReporterName, RunnerName, Section
from lanes.config.model.project import LaneSettings, ProjectSettings
from lanes.config.model.suite import Suite
from lanes.config.nodes import ConfigError, Node
from lanes.errors import UsageError
from lanes.plugins import BUILTINS, plugin_names

if TYPE_CHECKING:
    from lanes.config.noxfile_loader import Noxfile

S = TypeVar("S", bound=Section)


class Project(Struct, frozen=True, kw_only=True):
    """Everything that a project's config defines. Its jobs are still templates, whose matrices the plan expands."""

    root: Path
    files: list[Path]  # The config files that were read.
    settings: ProjectSettings
    lanes: dict[str, LaneSettings]
    jobs: dict[str, JobTemplate]  # The key is the job's id, LANE/JOB.
    suite_nodes: dict[str, Node]  # The definition of each suite, for its file and line.
    noxfile: Noxfile | None  # This is None if the config does not use the noxfile.

    def digest(self) -> str:
        """Return a checksum of the config files, by which a merge tells whether two machines had the same config.

        A byte order mark and CRLF line ends do not count, because they depend on how the files were checked out.
        """
        checksum = 0
        for path in self.files:
            text = path.read_bytes().removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
            checksum = crc32(text, checksum)
        return f"{checksum:08x}"


class _Lane(Struct):
    """A lane while it is being loaded, with its jobs still untyped."""

    node: Node
    settings: LaneSettings
    defaults: Keys
    jobs: dict[str, Node]


def load(start: Path, *, fresh: bool = False) -> Project:
    """Load the project at or above the folder `start`. Raise `UsageError` if there is none, or its config is wrong.

    With `fresh`, the environment of the noxfile's `# /// script` block is built again first.
    """
    root = find_root(start)
    top = yaml_document(root)
    settings, defaults = _settings(top, ProjectSettings, "lanes", "the top level")
    if settings.publish:
        read_plugin_name(top["publish"], "publisher", settings.publish.scheme, "'publish'")
    lanes = {name: _lane(name, node, defaults) for name, node in _members(top, "lanes").items()}

    noxfile = None
    if noxfile_uses_lanes(root):
        noxfile = _noxfile(root, fresh)
        _add_declared_jobs(lanes, noxfile, defaults)
    templates = list(_templates(lanes))
    if not templates:
        raise UsageError(
            f"No job is defined in {root}.\n"
            f"Add one under 'lanes' in lanes.yaml, or put @lanes.job on a session in {NOXFILE}."
        )
    if noxfile is None:
        noxfile = _noxfile_if_needed(root, templates, fresh)

    return Project(
        root=root,
        files=_config_files(root, noxfile),
        settings=replace(settings, suites=_implicit_suites(templates, settings) | settings.suites),
        lanes={name: lane.settings for name, lane in lanes.items()},
        jobs=_jobs_by_id(root, templates, noxfile),
        suite_nodes=_members(top, "suites"),
        noxfile=noxfile,
    )


def configured_reporters(start: Path) -> tuple[ReporterName, ...]:
    """Return the `reporters` of the nearest lanes.yaml at or above `start`, without loading the rest of the project."""
    for folder in (start, *start.parents):
        if yaml_file(folder):
            node = yaml_document(folder).get("reporters")
            return convert(node, tuple[ReporterName, ...], "'reporters'") if node else ()
    return ()


def _members(parent: Keys, key: str) -> dict[str, Node]:
    """Return the entries of the mapping under `key`, or {} if the key is absent."""
    return mapping(parent[key], repr(key)) if key in parent else {}


def _add_declared_jobs(lanes: dict[str, _Lane], noxfile: Noxfile, defaults: Keys) -> None:
    """Add the `@lanes.job` declarations to `lanes`, and create the lanes that only the noxfile names."""
    for declared in noxfile.jobs:
        lane = lanes.setdefault(declared.lane, _Lane(declared.node, LaneSettings(), defaults, {}))
        if other := lane.jobs.get(declared.name):
            raise _defined_twice(f"{declared.lane}/{declared.name}", declared.node, other)
        lane.jobs[declared.name] = declared.node


def _noxfile_if_needed(root: Path, templates: list[JobTemplate], fresh: bool) -> Noxfile | None:
    """Load the noxfile if a job has a `nox` key."""
    sessions = _values_of("nox", templates)
    if not sessions:
        return None
    if not (root / NOXFILE).is_file():
        raise ConfigError(sessions[0], f"'nox' names a session, but there is no {NOXFILE} beside this file.")
    return _noxfile(root, fresh)


def _config_files(root: Path, noxfile: Noxfile | None) -> list[Path]:
    files = []
    if path := yaml_file(root):
        files.append(path)
    if noxfile:
        files.append(root / NOXFILE)
    return files


def _jobs_by_id(root: Path, templates: list[JobTemplate], noxfile: Noxfile | None) -> dict[str, JobTemplate]:
    """Return the jobs with their Nox variants expanded. Raise `ConfigError` if two get the same id."""
    jobs: dict[str, JobTemplate] = {}
    for defined in templates:
        for job in _variants(defined, noxfile):
            if job.id in jobs:
                raise _defined_twice(job.id, job.node, jobs[job.id].node)
            has_two_pythons = "python" in job.keys and _has_own_python(root, job, noxfile)
            jobs[job.id] = job.without_default_python() if has_two_pythons else job
    return jobs


def _has_own_python(root: Path, job: JobTemplate, noxfile: Noxfile | None) -> bool:
    """Return whether the job is a Nox variant or a tox environment whose definition names a Python."""
    texts = {name: node.value for name, node in job.keys.items() if isinstance(node.value, str) and not node.is_null}
    if noxfile and texts.get("nox") in noxfile.pythons:
        return True
    if "tox" not in texts or "${{" in texts["tox"]:
        return False
    from lanes.config.tox_environments import python_of

    return python_of(root / texts.get("cwd", "."), texts["tox"]) is not None


def _implicit_suites(templates: list[JobTemplate], settings: ProjectSettings) -> dict[str, Suite]:
    """Return a suite for each runner, so that a job can say `suite: RUNNER` without defining that suite.

    The installed plugins are searched only if a job names a suite that is neither defined nor built in.
    """
    runners = list(BUILTINS["runner"])
    known = {*runners, *settings.suites}
    if any(str(node.value) not in known for node in _values_of("suite", templates)):
        runners = plugin_names("runner")
    return {name: Suite(runner=RunnerName(name)) for name in runners}


def _values_of(key: str, templates: list[JobTemplate]) -> list[Node]:
    """Return every value other than null that a job or one of its overrides gives to `key`."""
    nodes = []
    for job in templates:
        for keys in job.layers:
            if key in keys and not keys[key].is_null:
                nodes.append(keys[key])
    return nodes


def _settings(members: Keys, section: type[S], children: str, what: str) -> tuple[S, Keys]:
    """Return the typed settings and the `defaults` of the top level or of a lane.

    `children` is the key that holds the level below, `lanes` or `jobs`. The caller reads that key.
    """
    level: type[Section] = section
    check_keys(members, {*keys_of(level), "defaults", children}, what)
    own = {name: node for name, node in members.items() if name not in ("defaults", children)}
    if own:
        first = next(iter(own.values()))
        settings = convert(first.holding(own), section, what)
    else:
        settings = section()
    defaults = job_keys(members["defaults"], "'defaults'") if "defaults" in members else {}
    return settings, defaults


def _lane(name: str, node: Node, inherited: Keys) -> _Lane:
    """Read one entry of `lanes`. `inherited` are the top-level defaults."""
    members = mapping(node, f"lane {name!r}")
    settings, defaults = _settings(members, LaneSettings, "jobs", f"lane {name!r}")
    jobs = dict(_members(members, "jobs"))
    return _Lane(node, settings, layered(inherited, defaults), jobs)


def _templates(lanes: dict[str, _Lane]) -> Iterator[JobTemplate]:
    """Yield the template of each job.

    The cells are counted on the way, so a config with too many is refused before seconds are spent on it.
    """
    total = sum(len(lane.jobs) for lane in lanes.values())
    for name, lane in lanes.items():
        _check_names(name, lane)
        for job_name, node in lane.jobs.items():
            job = template(name, job_name, node, lane.defaults)
            total += job.listed_cell_count - 1
            if total > MAX_JOBS:
                raise job.error("matrix", TOO_MANY_JOBS)
            yield job


def _check_names(name: str, lane: _Lane) -> None:
    """Raise `ConfigError` if the lane has no job, or if its name or a job's name cannot be used."""
    if not lane.jobs:
        raise ConfigError(
            lane.node, f"lane {name!r} has no job. Give it 'jobs', or a session with @lanes.job({name!r})."
        )
    for text, node in ((name, lane.node), *lane.jobs.items()):
        if not text.strip() or "\0" in text or name.startswith("-"):
            raise ConfigError(node, f"{text!r} cannot be the name of a lane or a job.")


def _noxfile(root: Path, fresh: bool) -> Noxfile:
    """Load the noxfile. The loader is imported only here, so that a project without a noxfile starts faster."""
    from lanes.config.noxfile_loader import read_noxfile

    return read_noxfile(root, fresh=fresh)


def _variants(job: JobTemplate, noxfile: Noxfile | None) -> list[JobTemplate]:
    """Return one job for each variant of the job's Nox session, such as tests-3.12, or else the job itself.

    A session name with a placeholder is left for the plan, which knows the matrix cell.
    """
    node = job.keys.get("nox")
    if noxfile is None or node is None or node.is_null:
        return [job]
    if not isinstance(node.value, str) or "${{" in node.value:
        return [job]
    variants = noxfile.variants(node)
    jobs = []
    for variant in variants:
        suffix = variant.removeprefix(node.value) if len(variants) > 1 else ""
        keys = job.keys | {"nox": node.holding(variant)}
        jobs.append(replace(job, name=job.name + suffix, variant=suffix.removeprefix("-"), keys=keys))
    return jobs


def _defined_twice(job: str, node: Node, other: Node) -> ConfigError:
    return ConfigError(node, f"job {job!r} is already defined at {other.file}:{other.line}. Rename or remove one.")
