"""The fuzzers' targets. Each processes a file as Lanes would, and must raise nothing but a `LanesError`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest import mock
from xml.etree import ElementTree

import msgspec

from faults import REPOSITORY
from lanes.config.load import load
from lanes.junit.gather import gather
from lanes.junit.reader import read_cases
from lanes.plan.build import build
from lanes.plan.request import Request
from lanes.trajectory.assertion_files import load_files
from lanes.trajectory.grade import Grade, Grader
from lanes.trajectory.transcripts.read_transcript import read_transcript
from lanes.trajectory.transcripts.render_json import write_json
from tests.junit.samples import random_report
from tests.trajectory.samples import FORMATS


class FuzzTarget(NamedTuple):
    """The name of the file to write, the function that reads it, and the source of the starting inputs."""

    file: str
    read: Callable[[Path], None]
    seeds: Callable[[], Iterable[bytes]]


def _config(path: Path) -> None:
    """Load the config and plan a run, without starting any command that a `matrix: {from: ...}` names."""
    with mock.patch("lanes.plan.catalog.capture", return_value="one\ntwo\n"):
        plan = build(load(path.parent), Request(), {})
    msgspec.json.encode([(job.definition, job.result()) for job in plan.jobs.values()])


def _junit(path: Path) -> None:
    """Normalize a JUnit file, and check that the copy is valid XML which holds the tests that were counted."""
    copy = path.with_name("copy.xml")
    summary = gather({path.name: path}, copy, job="main/job", label="cell", mask=None)
    msgspec.json.encode([summary.failures, summary.unreadable, summary.warnings])
    written = len(list(ElementTree.parse(copy).iter("testcase")))
    assert written == len(list(read_cases(copy))) == summary.counts.total


def _transcript(path: Path) -> None:
    """Read a transcript, and check that its JSON summary can be parsed."""
    summary = bytearray()
    write_json(read_transcript(path, len), summary.extend)
    json.loads(summary)


def _assertions(path: Path) -> None:
    """Check an assertion file's rules against its own trace, without starting a server or reading another file."""
    files = [each for each in load_files([path.name], path.parent) if not (each.assertion and each.assertion.audit_log)]
    grader = Grader(
        base=path.parent, environ={}, fixture=None, transcript=None, live=lambda _: Grade("skipped"), mask=str
    )
    msgspec.json.encode(list(grader.cases(files)))


def _yaml_with(keys: bytes) -> Iterator[bytes]:
    """Yield the YAML texts of the examples and the manual that have a top-level key matching `keys`."""
    patterns = ("lanes.yaml", "examples/**/*.yaml", "trajectories/**/*.yaml")
    texts = [path.read_bytes() for pattern in patterns for path in sorted(REPOSITORY.glob(pattern))]
    for page in sorted(REPOSITORY.glob("docs/**/*.md")):
        texts += re.findall(rb"```yaml\n(.*?)```", page.read_bytes(), re.DOTALL)
    return (text for text in texts if re.search(rb"^(%s):" % keys, text, re.MULTILINE))


def _junit_seeds() -> Iterator[bytes]:
    for seed in range(30):
        encoding = ("utf-8", "utf-8", "utf-8-sig", "latin-1", "utf-16")[seed % 5]
        text = f'<?xml version="1.0" encoding="{encoding}"?>{random_report(Random(seed), size=5)[0]}'
        yield text.encode(encoding, "xmlcharrefreplace")


def _assertion_seeds() -> Iterator[bytes]:
    trace = b"trace:\n  - {tool: read_note, args: {name: shopping}}\n  - {tool: write_note, args: {text: [1, a]}}\n"
    for text in _yaml_with(rb"trajectory|assert\w*"):
        yield text + trace * (b"trajectory:" in text and b"trace:" not in text)


FUZZ_TARGETS = {
    "config": FuzzTarget("lanes.yaml", _config, lambda: _yaml_with(b"lanes")),
    "junit": FuzzTarget("report.xml", _junit, _junit_seeds),
    "transcript": FuzzTarget("transcript.jsonl", _transcript, lambda: (sample() for sample in FORMATS.values())),
    "assertions": FuzzTarget("check.yaml", _assertions, _assertion_seeds),
}
