"""Runs `lanes run --changed` in a checkout, and reads the result without using any code of Lanes."""

import ctypes
import errno
import json
import platform
import shutil
import struct
import sys
from xml.etree import ElementTree

from benchmarks.source_packages import PYTEST, kept_environment
from faults import REPOSITORY
from faults.mutation_check.projects import Checkout
from faults.mutation_check.verdicts import HUNG, Verdict
from faults.mutation_check.watchdog import run_watched
from faults.run_reports import is_reused

_SECCOMP_CALLS = {"x86_64": 317, "aarch64": 277}
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2


class ChangedRuns:
    """Runs Lanes again and again in one checkout, so that each run starts from the record that the last one left."""

    def __init__(self, checkout: Checkout, workers: int) -> None:
        self._checkout = checkout
        self.log = checkout.root.parent / "lanes.log"
        job = {
            "run": [str(kept_environment(PYTEST) / "pytest"), *checkout.project.arguments],
            "env": {"PYTHONPATH": str(checkout.import_root)},
            "suite": "pytest",
            "workers": workers,
        }
        (checkout.root / "lanes.yaml").write_text(json.dumps({"lanes": {"main": {"jobs": {"tests": job}}}}))

    def run(self) -> Verdict:
        root = self._checkout.root
        out = root.parent / "run"
        shutil.rmtree(out, ignore_errors=True)
        argv = [sys.executable, "-P", "-m", "lanes", "run", "--changed", "--out", str(out)]
        code = run_watched(argv, root, self._checkout.env | {"PYTHONPATH": str(REPOSITORY)}, self.log)
        if code is None:
            return HUNG
        if not (out / "junit.xml").exists():
            return Verdict(is_green=code == 0, has_started=False)
        cases = [case for case in ElementTree.parse(out / "junit.xml").iter("testcase") if case.get("lanes-id")]
        failed = [case for case in cases if {child.tag for child in case} & {"failure", "error"}]
        return Verdict(
            is_green=code == 0,
            tests=len(cases),
            failed=frozenset(case.attrib["lanes-id"] for case in failed),
            files=frozenset(map(_file, cases)),
            files_run=frozenset(_file(case) for case in cases if not is_reused(case)),
        )


def _file(case: ElementTree.Element) -> str:
    return case.attrib["lanes-id"].partition("::")[0]


def forbid_observing_system_calls() -> None:
    """Make the `seccomp` system call fail in this process and its descendants, as it does in many containers."""
    # See "man 2 seccomp" for the program: load the call's number, and answer that one call with an error.
    instructions = [
        (0x20, 0, 0, 0),
        (0x15, 0, 1, _SECCOMP_CALLS[platform.machine()]),
        (0x06, 0, 0, 0x0005_0000 | errno.EPERM),
        (0x06, 0, 0, 0x7FFF_0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    if prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")
