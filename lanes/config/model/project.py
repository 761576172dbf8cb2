"""Lanes and the project as a whole."""

from typing import Annotated

from msgspec import field

from lanes.config.model.ci_settings import LaneCi, ProjectCi
from lanes.config.model.field_types import Command, Only, Positive, ReporterName, Section
from lanes.config.model.secret import Publish, Require
from lanes.config.model.suite import Suite


class LaneSettings(Section, frozen=True, kw_only=True):
    """A lane's keys besides `defaults` and `jobs`."""

    shards: Annotated[Positive, "Machines, in a generated pipeline."] = Positive(1)
    ci: Annotated[LaneCi, "Settings for generated pipelines."] = field(default_factory=LaneCi)
    require: Annotated[Require, "What the preflight checks."] = field(default_factory=Require)


class ProjectSettings(Section, frozen=True, kw_only=True):
    """The top-level keys besides `defaults` and `lanes`."""

    suites: Annotated[dict[str, Suite], "Test suites that lanes share."] = {}
    publish: Annotated[Publish | None, "Where teardown sends artifacts."] = None
    reporters: Annotated[tuple[ReporterName, ...], "Reporter plugins to use in addition to the usual output."] = ()
    ci: Annotated[ProjectCi, "Settings for generated pipelines."] = field(default_factory=ProjectCi)


class ValuesFrom(Section, frozen=True, kw_only=True):
    command: Annotated[Command, "Prints one value a line."] = field(name="from")


class Matrix(Section, frozen=True, kw_only=True):
    """Typed as one mapping: each name with its values, beside `include` and `exclude`."""

    axes: dict[str, tuple[str, ...] | ValuesFrom] = {}
    include: tuple[dict[str, str], ...] = ()
    exclude: tuple[Only, ...] = ()
