"""Writes a Nox session, runs it with Lanes, and reports which packages its commands have seen."""

import json
import os
import textwrap

UV = {"session": "venv_backend='uv'"}

# `look` records the version of each importable package, and which installation of it this is.
LOOK = """
    import importlib, json, os, sys
    seen = {}
    for name in ("one", "two", "three", "app", "planted"):
        try:
            module = importlib.import_module(name)
        except ImportError:
            continue
        status = os.stat(module.__file__)
        seen[name] = [module.VERSION, f"{status.st_ino} {status.st_mtime_ns}", module.__file__]
    with open(os.environ["SEEN"], "a") as file:
        print(json.dumps(seen), file=file)
"""


class Sessions:
    def __init__(self, project, index, folder):
        self.project = project
        self.index = index
        self._seen = folder / "seen"
        self.env = {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))}
        self.env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": index.url, "UV_CACHE_DIR": folder / "uv"}
        self.env |= {"SEEN": self._seen, "UV_PYTHON_DOWNLOADS": "never", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        self.env |= {"PIP_RETRIES": "0", "PIP_CACHE_DIR": folder / "pip"}
        project.write("look.py", LOOK)
        project.jobs("t: {nox: t}")

    def write(self, body, session="", top=""):
        look = "def look(session):\n    session.run('python', 'look.py')"
        body = textwrap.indent(textwrap.dedent(body), "    ")
        self.project.write(
            "noxfile.py", f"import nox\n{top}\n{look}\n@nox.session({session})\ndef t(session):\n{body}\n"
        )

    def installs(self, *arguments, **options):
        self.write(f"session.install{arguments!r}\nlook(session)", **options)

    def run(self, *flags, expect=0, **env):
        """Return the versions that each `look` saw."""
        self._seen.write_text("")
        self.last = self.project.run(*flags, expect=expect, env=self.env | env)
        self.looks = [json.loads(line) for line in self._seen.read_text().splitlines()]
        return [{name: seen[0] for name, seen in look.items()} for look in self.looks]

    def installation(self, name):
        return self.looks[-1][name][1]

    def file(self, name):
        return self.project / self.looks[-1][name][2]

    notes = property(lambda self: " | ".join(self.last.job("main/t")["notes"]))
    log = property(lambda self: self.last.log("main/t"))


def workers_run(sessions, body, mode="command"):
    """Run the body as the session of a job with two workers, whose suite has a test for each."""
    sessions.project.write("test_a.py", "def test_a(): pass\ndef test_b(): pass\n")
    sessions.project.jobs(f"t: {{nox: t, suite: pytest, workers: 2, worker_mode: {mode}}}")
    sessions.write(f"{body}\nsession.run(sys.executable, '-m', 'pytest', external=True)", top="import sys")
    return sessions.run()
