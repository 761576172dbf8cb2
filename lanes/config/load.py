"""Both files, as one project."""

from __future__ import annotations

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
    root: Path
    files: list[Path]  # that define it
    settings: ProjectSettings
    lanes: dict[str, LaneSettings]
    jobs: dict[str, JobTemplate]  # by id
    suite_nodes: dict[str, Node]
    noxfile: Noxfile | None

    def digest(self) -> str:
        """Tells whether two machines ran the same definitions."""
        texts = (path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n") for path in self.files)
        return f"{crc32(b''.join(texts)):08x}"


class _Lane(Struct):
    node: Node
    settings: LaneSettings
    defaults: Keys
    jobs: dict[str, Node]


def load(start: Path) -> Project:
    root = find_root(start)
    top = yaml_document(root)
    settings, defaults = _settings(top, ProjectSettings, "lanes", "the top level")
    if settings.publish:
        read_plugin_name(top["publish"], "publisher", settings.publish.scheme, "'publish'")
    named = mapping(top["lanes"], "'lanes'") if "lanes" in top else {}
    lanes = {name: _lane(name, node, defaults) for name, node in named.items()}

    noxfile = _noxfile(root) if noxfile_uses_lanes(root) else None
    for declared in noxfile.jobs if noxfile else ():
        lane = lanes.setdefault(declared.lane, _Lane(declared.node, LaneSettings(), defaults, {}))
        if other := lane.jobs.get(declared.name):
            raise _defined_twice(f"{declared.lane}/{declared.name}", declared.node, other)
        lane.jobs[declared.name] = declared.node
    templates = list(_templates(lanes))
    if not templates:
        raise UsageError(
            f"No job is defined in {root}.\n"
            f"Add one under 'lanes' in lanes.yaml, or put @lanes.job on a session in {NOXFILE}."
        )

    wanted = _values_of("nox", templates)
    if wanted and not noxfile:
        if not (root / NOXFILE).is_file():
            raise ConfigError(wanted[0], f"'nox' names a session, but there is no {NOXFILE} beside this file.")
        noxfile = _noxfile(root)
    jobs: dict[str, JobTemplate] = {}
    for job in (variant for defined in templates for variant in _variants(defined, noxfile)):
        if jobs.setdefault(job.id, job) is not job:
            raise _defined_twice(job.id, job.node, jobs[job.id].node)

    return Project(
        root=root,
        files=[path for path in (yaml_file(root), root / NOXFILE if noxfile else None) if path],
        settings=replace(settings, suites=_implicit_suites(templates, settings) | settings.suites),
        lanes={name: lane.settings for name, lane in lanes.items()},
        jobs=jobs,
        suite_nodes=mapping(top["suites"], "'suites'") if "suites" in top else {},
        noxfile=noxfile,
    )


def configured_reporters(start: Path) -> tuple[ReporterName, ...]:
    """Return the `reporters` of the nearest lanes.yaml at or above `start`, without loading the rest of the project."""
    for folder in (start, *start.parents):
        if yaml_file(folder):
            node = yaml_document(folder).get("reporters")
            return convert(node, tuple[ReporterName, ...], "'reporters'") if node else ()
    return ()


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
    """A level's own settings, and its `defaults`."""
    level: type[Section] = section
    check_keys(members, {*keys_of(level), "defaults", children}, what)
    own = {name: node for name, node in members.items() if name not in ("defaults", children)}
    settings = convert(next(iter(own.values())).holding(own), section, what) if own else section()
    return settings, job_keys(members["defaults"], "'defaults'") if "defaults" in members else {}


def _lane(name: str, node: Node, inherited: Keys) -> _Lane:
    members = mapping(node, f"lane {name!r}")
    settings, defaults = _settings(members, LaneSettings, "jobs", f"lane {name!r}")
    jobs = dict(mapping(members["jobs"], "'jobs'")) if "jobs" in members else {}
    return _Lane(node, settings, layered(inherited, defaults), jobs)


def _templates(lanes: dict[str, _Lane]) -> Iterator[JobTemplate]:
    """Counted as they are made, because making too many would take seconds."""
    total = sum(len(lane.jobs) for lane in lanes.values())
    for name, lane in lanes.items():
        _check_names(name, lane)
        for job_name, node in lane.jobs.items():
            job = template(name, job_name, node, lane.defaults)
            total += job.listed_cells - 1
            if total > MAX_JOBS:
                raise job.error("matrix", TOO_MANY_JOBS)
            yield job


def _check_names(name: str, lane: _Lane) -> None:
    if not lane.jobs:
        raise ConfigError(
            lane.node, f"lane {name!r} has no job. Give it 'jobs', or a session with @lanes.job({name!r})."
        )
    for text, node in ((name, lane.node), *lane.jobs.items()):
        if not text.strip() or "\0" in text or name.startswith("-"):
            raise ConfigError(node, f"{text!r} cannot be the name of a lane or a job.")


def _noxfile(root: Path) -> Noxfile:
    from lanes.config.noxfile_loader import read_noxfile

    return read_noxfile(root)


def _variants(job: JobTemplate, noxfile: Noxfile | None) -> list[JobTemplate]:
    """A job for each variant of its Nox session. A session that the matrix picks is left to the plan."""
    node = job.keys.get("nox")
    if not (noxfile and node and isinstance(node.value, str)) or node.is_null or "${{" in node.value:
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
