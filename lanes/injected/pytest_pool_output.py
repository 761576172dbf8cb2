"""Keeps what a pool's worker has recorded outside its reports: data for `--junitxml`, and output before a crash."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import pytest
from _pytest import junitxml

_MAX_OUTPUT_BYTES = 64 * 1024


def forward_junit_data(config: pytest.Config, events: list[Any]) -> None:
    """Turn the calls of `record_testsuite_property` and `record_xml_attribute` in a worker into events."""
    if not config.getoption("xmlpath", None):
        return
    if junitxml.xml_key not in config.stash:  # pytest makes no writer in a process that starts as an xdist worker.
        writer = junitxml.LogXML(config.option.xmlpath, None, family=config.getini("junit_family"))
        config.stash[junitxml.xml_key] = writer
        config.pluginmanager.register(writer)
    xml: Any = config.stash[junitxml.xml_key]
    add_global_property, node_reporter = xml.add_global_property, xml.node_reporter

    def forward_property(name: str, value: object) -> None:
        add_global_property(name, value)
        events.append(("recorded_for_suite", name, str(value)))

    def forwarding_reporter(test: Any) -> Any:
        reporter = node_reporter(test)
        nodeid = str(getattr(test, "nodeid", test))
        reporter.add_attribute = lambda name, value: events.append(("recorded_for_test", nodeid, name, str(value)))
        return reporter

    xml.add_global_property, xml.node_reporter = forward_property, forwarding_reporter


def junit_writer(config: pytest.Config) -> Any:
    """Return pytest's writer of `--junitxml`, or None."""
    return config.stash.get(junitxml.xml_key, None)


def file_captures(config: pytest.Config) -> dict[str, Any]:
    """Return the objects with which pytest captures the descriptors of "stdout" and "stderr", if it does."""
    captures = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    both = {f"std{name}": getattr(captures, name, None) for name in ("out", "err")}
    return {name: capture for name, capture in both.items() if hasattr(capture, "targetfd")}


class CapturedOutput:
    """The controller's handles on a worker's files for captured output, which outlive the worker. It needs /proc."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}

    def open(self, process: int, descriptors: dict[str, int]) -> None:
        for name, descriptor in descriptors.items():
            with suppress(OSError):
                self._descriptors[name] = os.open(f"/proc/{process}/fd/{descriptor}", os.O_RDONLY | os.O_NONBLOCK)

    def sections(self) -> list[str]:
        """Return the end of what the running phase of a test has written, with a heading for each stream."""
        sections = []
        for name, descriptor in self._descriptors.items():
            with suppress(OSError):
                start = max(0, os.fstat(descriptor).st_size - _MAX_OUTPUT_BYTES)
                data = os.pread(descriptor, _MAX_OUTPUT_BYTES, start)
                if start:  # Half of a secret would not be masked.
                    data = data.partition(b"\n")[2]
                if data:
                    sections.append(f"Captured {name} before the crash:\n{data.decode(errors='replace')}")
        return sections

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
