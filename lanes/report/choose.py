"""Picks the reporters for a run. Only the chosen ones are imported."""

from collections.abc import Iterable, Mapping
from typing import TextIO

from lanes.events import Reporter
from lanes.plan.model import Request


def reporters(
    request: Request, environ: Mapping[str, str], stream: TextIO, secret_values: Iterable[str]
) -> list[Reporter]:
    from lanes.report.terminal import TerminalReporter

    return [TerminalReporter(stream)]
