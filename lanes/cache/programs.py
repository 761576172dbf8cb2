"""The programs that a job starts on the host, as far as its definition shows them."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

from lanes.cache.inputs import file_state
from lanes.config.model.job import Job
from lanes.config.model.values import Command, InvokeTask

_SHELL_WORD = re.compile(r"[\w./+~@][\w./+~@-]*")
_LONGEST_SHEBANG = 512
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


def programs(job: Job, list_command: Command | None, cwd: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Each name that stands for a program, with the digest of its file."""
    folders = os.get_exec_path(env)
    found = {}
    names = sorted(set(_names(job, list_command, {**env, "PWD": "."})))
    for name in names:  # grows while it is read
        candidates = [os.path.expanduser(name)] if "/" in name else [os.path.join(folder, name) for folder in folders]
        paths = (os.path.join(cwd, candidate) for candidate in candidates)
        if path := next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None):
            found[name] = _digest(path)
            names += [word for word in _interpreter(path) if word not in names]
    return found


def steps(job: Job) -> tuple[Command | InvokeTask, ...]:
    return (*job.setup, *job.check, *job.teardown)


def _digest(path: str) -> str:
    try:
        return file_state(path)[0]
    except PermissionError:  # such as sudo, which some systems let one run but not read
        return str(os.stat(path).st_ctime_ns)


def _interpreter(path: str) -> list[str]:
    """The words of its `#!` line. The script `pytest` reads the same whichever Python its environment has."""
    with suppress(PermissionError), open(path, "rb") as file:
        if file.read(2) == b"#!":
            return [os.fsdecode(word) for word in file.readline(_LONGEST_SHEBANG).split()]
    return []


def _words(script: str, env: Mapping[str, str]) -> list[str]:
    return _SHELL_WORD.findall(Template(script).safe_substitute(env).replace('"', ""))


def _names(job: Job, list_command: Command | None, env: Mapping[str, str]) -> Iterator[str]:
    """Every word, as in `timeout 5 tool`: one too many only makes the key stricter."""
    for command in (job.run, list_command, job.assertions and job.assertions.server, *steps(job)):
        if isinstance(command, InvokeTask):
            yield sys.executable
        elif isinstance(command, str):
            yield from ("bash", *_words(command, env))
        elif command:
            for item in command:  # it may be a script, as after `sh -c`
                yield from (item, *_words(item, env))
    if job.agent:
        yield from _SHELL_WORD.findall(job.agent.bin or f"{job.agent.vendor} {job.agent.vendor}-agent")
    if job.nox:
        yield sys.executable
        for folder in os.get_exec_path(env):  # only the noxfile knows which of them a session takes
            with suppress(OSError):
                yield from filter(_PYTHON.fullmatch, os.listdir(folder))
