"""Runs real programs under the system call observer."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

from lanes import injected
from lanes.injected.file_accesses import Observation
from lanes.injected.syscall_observer import Observer, Unobservable, lend_memory_access
from lanes.system.processes import adopt_orphans
from tests.support import PATIENCE

NOBODY = 65534
_YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_PRELUDE = """
import json, os, subprocess, sys, threading, time
from lanes_injected.syscall_observer import Observer, Unobservable

def start():
    observer = Observer.start("scratch")
    observer.observe_this_process()
    return observer

def show(value):
    print(json.dumps(value.to_json() if hasattr(value, "to_json") else value), flush=True)
"""


@functools.cache
def _obstacle():
    with tempfile.TemporaryDirectory() as folder:
        program = "import sys; from lanes.injected.syscall_observer import Observer; "
        program += "Observer.start(sys.argv[1]).observe_this_process()"
        root = Path(injected.__file__).parents[2]
        return subprocess.run([sys.executable, "-c", program, folder], cwd=root, capture_output=True, text=True).stderr


@contextmanager
def _standing_in_for_a_slot():
    """Adopt supervisors and lend them access to memory, on a system where they need that."""
    is_needed = _YAMA_SCOPE.exists() and _YAMA_SCOPE.read_text() == "1\n"
    if is_needed:
        adopt_orphans()
        lend_memory_access()
    try:
        yield
    finally:
        if is_needed:
            adopt_orphans(False)


@pytest.fixture
def folder():
    """Return a folder that every user can use, with the observer's modules in it as a job gets them."""
    with _standing_in_for_a_slot(), tempfile.TemporaryDirectory() as name:
        if obstacle := _obstacle():
            assert Unobservable.__name__ in obstacle
            pytest.skip(obstacle.splitlines()[-1])
        path = Path(name).resolve()
        path.chmod(0o777)
        package = path / "lanes_injected"
        package.mkdir()
        source = Path(injected.__file__).parent
        for module in [*source.glob("syscall_*.py"), source / "file_accesses.py", source / "python_calls.py"]:
            (package / module.name).write_text(f'{module.read_text()}__file__ = "<lanes>/{module.name}"\n')
        yield path


def observe(folder, command):
    """Observe a command as the job cache does. A string is run by the shell."""
    observer = Observer.start(str(folder / "scratch"))
    try:
        subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=folder,
            preexec_fn=observer.observe_this_process,
            check=True,
            timeout=PATIENCE,
        )
    finally:
        observation = observer.finish()
    return observation


def observe_python(folder, code):
    return observe(folder, [sys.executable, "-I", "-S", "-B", "-c", "import os\n" + textwrap.dedent(code)])


def run_client(folder, code, unprivileged=False, python=sys.executable):
    """Run a program that uses `Observer` itself, and return the values that it passes to `show`."""
    options = {}
    if unprivileged and os.geteuid() == 0:
        options = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        python = shutil.which("python3", path=os.defpath) or pytest.skip("no Python that every user can run")
    program = _PRELUDE + textwrap.dedent(code)
    ended = subprocess.run(
        [python, "-S", "-c", program], cwd=folder, capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert ended.returncode == 0, ended.stderr
    values = [json.loads(line) for line in ended.stdout.splitlines()]
    return [Observation.from_json(v) if isinstance(v, list) and isinstance(v[0], dict) else v for v in values]


def used(observation, folder):
    """Return the accesses below the folder, by relative path."""
    prefix = f"{folder}/"
    return {path[len(prefix) :]: access for path, access in observation.accesses.items() if path.startswith(prefix)}


def compile_c(folder, source, *options):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    command = ["gcc", "-w", "-D_GNU_SOURCE", "-x", "c", "-", "-o", "program", *options]
    ended = subprocess.run(command, input=source, cwd=folder, capture_output=True, text=True)
    if ended.returncode and options:
        pytest.skip(f"gcc cannot build with {options}: {ended.stderr}")
    assert ended.returncode == 0, ended.stderr
    return folder / "program"
