"""Defines the top-level keys, the keys of a lane, and a job's `matrix` key."""

from typing import Annotated

from msgspec import field

from lanes.config.model.ci_settings import LaneCi, ProjectCi
from lanes.config.model.coverage_settings import CoverageSettings
from lanes.config.model.field_types import Command, Only, Positive, ReporterName, Section
from lanes.config.model.publish_settings import Publish
from lanes.config.model.require import Require
from lanes.config.model.suite import Suite


class LaneSettings(Section, frozen=True, kw_only=True):
    """A lane's keys besides `defaults` and `jobs`."""

    shards: Annotated[Positive, "The number of machines that share the lane in a generated pipeline."] = Positive(1)
    ci: Annotated[LaneCi, "The lane's settings for generated pipelines."] = field(default_factory=LaneCi)
    require: Annotated[Require, "What the machine must have before the lane starts."] = field(default_factory=Require)


class ProjectSettings(Section, frozen=True, kw_only=True):
    """The top-level keys besides `defaults` and `lanes`."""

    suites: Annotated[dict[str, Suite], "The test suites, by name, that jobs can run and lanes can share."] = {}
    publish: Annotated[Publish | None, "The place to which a run's artifacts and reports are sent."] = None
    reporters: Annotated[tuple[ReporterName, ...], "Reporter plugins to use in addition to the usual output."] = ()
    ci: Annotated[ProjectCi, "The project's settings for generated pipelines."] = field(default_factory=ProjectCi)
    coverage: Annotated[bool | CoverageSettings, "Combine the coverage.py data of all jobs, and judge its total."] = (
        False
    )


class ValuesFrom(Section, frozen=True, kw_only=True):
    """A matrix axis whose values come from a command."""

    command: Annotated[Command, "A command that prints one value on each line."] = field(name="from")


class Matrix(Section, frozen=True, kw_only=True):
    """A job's matrix. In the config there is no `axes` key: the axes stand beside `include` and `exclude`."""

    axes: dict[str, tuple[str, ...] | ValuesFrom] = {}
    include: Annotated[tuple[dict[str, str], ...], "Entries that add values to matching cells, or add new cells."] = ()
    exclude: Annotated[tuple[Only, ...], "Entries that remove the cells with these values."] = ()
