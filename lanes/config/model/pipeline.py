"""Settings for generated pipelines."""

from typing import Annotated

from lanes.config.model.values import Section, System


class LaneCi(Section, frozen=True, kw_only=True):
    os: Annotated[tuple[System, ...], "A machine for each of these systems."] = ("linux",)


class ProjectCi(Section, frozen=True, kw_only=True):
    install: Annotated[str | None, "The path or git URL that pipelines install Lanes from."] = None
