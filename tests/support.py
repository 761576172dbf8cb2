"""Runs the real command on a project in a temporary folder."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
PATIENCE = 120  # seconds; the machine may be busy
LANES = (sys.executable, "-P", "-m", "lanes")
NOX = (sys.executable, "-P", "-m", "nox")

_OUTER = ("LANES_", "GITHUB_", "TEAMCITY_", "PYTEST_", "NOX", "MATRIX_", "COVERAGE_", "COV_CORE_", "GIT_")
_OUTER_NAMES = ("CI", "NO_COLOR", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "PYTHONFAULTHANDLER")


def shared(name):
    """A folder of real files with right answers, kept beside the repository."""
    folder = REPOSITORY.parent / "shared" / name
    if not folder.exists():
        pytest.skip(f"the corpus {name!r} is not beside the repository")
    return folder


def unavailable(reason):
    """A tool is missing: a skip for a contributor, a failure where every tool must be there."""
    (pytest.fail if os.environ.get("REQUIRE_ALL_TOOLS") else pytest.skip)(reason)


def tool(name):
    return shutil.which(name, path=user_environment()["PATH"]) or unavailable(f"{name} is not installed")


def user_environment(**changes):
    """As in a developer's shell, wherever the tests themselves run. None removes a variable."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(_OUTER) and key not in _OUTER_NAMES}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
    return {key: str(value) for key, value in (env | changes).items() if value is not None}


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} seconds"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def nonzero(counts):
    return {name: number for name, number in counts.items() if number}


class RunFolder:
    def __init__(self, folder):
        self.folder = Path(folder)

    @property
    def result(self):
        return json.loads((self.folder / "result.json").read_bytes())

    @property
    def outcomes(self):
        return {job["id"]: job["outcome"] for job in self.result["jobs"]}

    def job(self, id):
        [job] = [job for job in self.result["jobs"] if job["id"] == id]
        return job

    def job_folder(self, id):
        return self.folder / self.job(id)["dir"]

    def log(self, id):
        return (self.job_folder(id) / "output.log").read_text(errors="replace")


class Command(RunFolder):
    """A started command. Its run folder is `--out`, else the project's latest when it ended."""

    def __init__(self, argv, root, cwd, env, **popen):
        self._root = root
        self._out = Path(cwd, argv[argv.index("--out") + 1]) if "--out" in argv else None
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._files[0], "stderr": self._files[1]}
        self.process = subprocess.Popen(argv, cwd=cwd, env=env, start_new_session=True, **streams | popen)
        self.code = None
        super().__init__(self._out or root / ".lanes" / "latest")

    def _text(self, index):
        file = self._files[index]
        return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")

    stdout = property(lambda self: self._text(0))
    stderr = property(lambda self: self._text(1))
    output = property(lambda self: self.stdout + self.stderr)

    def signal(self, number):
        """To its whole process group, as a terminal or a CI server does."""
        os.killpg(self.process.pid, number)

    def wait(self, expect=None, seconds=PATIENCE):
        self.code = self.process.wait(seconds)
        self.folder = self.folder.resolve()
        assert expect is None or self.code == expect, f"exit {self.code}, not {expect}:\n{self.output}"
        return self

    def wait_for_guardian(self):
        """After SIGKILL: until the run's teardown is over and its reports are there."""
        self.wait()
        wait_until(lambda: (self.folder / "result.json").exists() and not (self.folder / "journal.ndjson").exists())
        return self

    def close(self):
        if self.process.poll() is None:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
            self.process.kill()
        for file in self._files:
            file.close()


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self._commands = []

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, content, executable=False):
        """Text is dedented; bytes are written as they are."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        if executable:
            path.chmod(0o755)
        return path

    def jobs(self, text, lane="main", top=""):
        """A lanes.yaml with these jobs in one lane."""
        jobs = textwrap.indent(textwrap.dedent(text).lstrip("\n"), " " * 6)
        return self.write(
            "lanes.yaml", f"{textwrap.dedent(top)}\nlanes:\n  {lane}:\n    jobs:\n{jobs}".encode().lstrip()
        )

    def start(self, *args, env=None, cwd=None, program=LANES, **popen):
        argv = [*program, *map(str, args)]
        command = Command(argv, self.root, cwd or self.root, user_environment(**env or {}), **popen)
        self._commands.append(command)
        return command

    def lanes(self, *args, expect=None, **options):
        return self.start(*args, **options).wait(expect)

    def run(self, *args, expect=None, **options):
        return self.lanes("run", *args, expect=expect, **options)

    def wait_for(self, name):
        """The text of a file that a job writes, once it has a whole line."""
        path = self.root / name

        def written():
            ended = self._commands and all(command.process.poll() is not None for command in self._commands)
            text = path.read_text() if path.exists() else ""
            killed = ended and self._commands[-1].process.returncode < 0  # its teardown goes on
            assert text or killed or not ended, f"{name} was never written:\n{self._commands[-1].output}"
            return text.endswith("\n") and text

        return wait_until(written).strip()

    def git(self, *args):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main")
        return subprocess.check_output(
            ["git", *identity, *map(str, args)], cwd=self.root, env=user_environment(), text=True
        )

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")

    def close(self):
        for command in self._commands:
            command.close()
