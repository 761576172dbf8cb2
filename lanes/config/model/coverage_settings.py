"""Defines the top-level `coverage` key."""

from typing import Annotated

from lanes.config.model.field_types import Percent, Section


class CoverageSettings(Section, frozen=True, kw_only=True):
    """How the combined coverage.py data of a run is judged."""

    fail_under: Annotated[
        Percent | None, "The lowest total, in percent, that passes. The default is coverage.py's own `fail_under`."
    ] = None
