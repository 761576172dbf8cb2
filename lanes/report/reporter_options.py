"""Defines `ReporterOptions`, the settings that a reporter plugin receives. `lanes.api` exports it."""

from collections.abc import Mapping
from typing import TextIO

from msgspec import Struct


class ReporterOptions(Struct, frozen=True, kw_only=True):
    """The settings that Lanes passes to a plugin's `lanes.reporters` entry point to create a `Reporter`."""

    stream: TextIO  # This leads to the run's standard output. What a plugin writes to it is masked.
    environ: Mapping[str, str]  # Lanes' own environment, where a reporter finds its settings.
    for_merge: bool = False  # With --for-merge, a later `lanes merge` reports this run's tests again.
