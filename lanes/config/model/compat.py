"""Patches for a job's copy of the project."""

from lanes.config.model.values import Only, Section


class Patch(Section, frozen=True, kw_only=True):
    file: str | None = None
    find: str | None = None
    regex: str | None = None
    to: str | None = None
    diff: str | None = None
    only: Only = {}
