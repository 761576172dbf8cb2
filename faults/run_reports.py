"""Reads a run's reports without using any code of Lanes, so that a bug in Lanes cannot affect the checks."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

NAMES = ("result.json", "junit.xml", "report.html")
GREEN = ("passed", "flaky", "cached", "skipped")


class Reports:
    """The three reports of one run folder. `result`, `page` or `cases` is None if its file is absent or unreadable."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.absent = [name for name in NAMES if not (folder and (folder / name).exists())]
        self.unreadable: list[str] = []
        self.result = self._read("result.json", json.loads)
        self.page = self._read("report.html", _run_in_page)
        self.cases: list[tuple[str, str, bool]] | None = self._read("junit.xml", _cases)
        self.reused_tests: set[str] = set() if self.cases is None else self._read("junit.xml", _reused_tests)
        self.jobs: dict[str, Any] = {job["id"]: job for job in (self.result or {}).get("jobs", ())}

    def _read(self, name: str, parse: Callable[[bytes], Any]) -> Any:
        try:
            return parse((self.folder / name).read_bytes()) if self.folder and name not in self.absent else None
        except (ValueError, ElementTree.ParseError) as error:
            self.unreadable.append(f"{name}: {error}")
            return None

    def verdicts(self) -> dict[str, bool]:
        """Return, for each readable report, whether it says that the run passed."""
        runs = {"result.json": self.result, "report.html": self.page}
        found = {name: run["outcome"] in GREEN or run["exit_code"] == 0 for name, run in runs.items() if run}
        return found if self.cases is None else found | {"junit.xml": all(passed for _, _, passed in self.cases)}

    def tests(self) -> list[tuple[str, str, bool]]:
        """Return the cases of real tests, without those that Lanes adds to stand for a job or a problem of the run."""
        return [case for case in self.cases or () if not case[0].startswith("lanes.")]


def _run_in_page(page: bytes) -> Any:
    """Return the run's data that is embedded in report.html."""
    found = re.search(rb'data-kind="run">(.*?)</script>', page)
    if not (found and page.endswith(b"</script>\n")):
        raise ValueError("it is cut short")
    return json.loads(found[1])


def _cases(xml: bytes) -> list[tuple[str, str, bool]]:
    """Return each case's class name, its name, and whether it is free of failures and errors."""
    return [
        (case.get("classname", ""), case.get("name", ""), not {child.tag for child in case} & {"failure", "error"})
        for case in ElementTree.fromstring(xml).iter("testcase")
    ]


def _reused_tests(xml: bytes) -> set[str]:
    return {case.get("name", "") for case in ElementTree.fromstring(xml).iter("testcase") if is_reused(case)}


def is_reused(case: ElementTree.Element) -> bool:
    """Return whether a case of junit.xml is marked as the recorded result of an earlier run."""
    return case.get("lanes-reused") == "true"
