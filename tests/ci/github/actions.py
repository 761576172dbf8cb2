"""Plays a workflow: each machine in a clone of its own, with artifacts and caches as GitHub's actions treat them."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

import yaml

from tests.ci.github.expressions import fill, is_due
from tests.ci.machine import Machine
from tests.pythons import OWN, other_python

MAIN = "refs/heads/main"


class Repository:
    """A repository on GitHub, with the cache that its workflow runs share."""

    def __init__(self, project, folder):
        self.project, self.folder = project, folder
        self.cache = []  # Each entry is a ref, a key and the archive.
        self._run_ids = count(1)

    def start(self, event="push", ref=MAIN, **context):
        """Play a run for the commit that the project has checked out."""
        context |= {
            "github.event_name": event,
            "github.ref": ref,
            "github.ref_type": "tag" if ref.startswith("refs/tags/") else "branch",
            "github.sha": self.project.git("rev-parse", "HEAD").strip(),
            "github.run_id": next(self._run_ids),
        }
        return WorkflowRun(self, context).play()

    def pull_request(self, files, number=1, **context):
        """Play a run for the merge of a branch that writes these files. The main branch stays as it is."""
        self.project.git("checkout", "-q", "--detach")
        for name, text in files.items():
            self.project.write(name, text)
        self.project.commit()
        head = self.project.git("rev-parse", "HEAD").strip()
        self.project.git("checkout", "-q", "--detach", "main")
        self.project.git("merge", "-q", "--no-ff", "-m", "Merge", head)
        try:
            return self.start("pull_request", f"refs/pull/{number}/merge", **context)
        finally:
            self.project.git("checkout", "-q", "main")


class WorkflowRun:
    def __init__(self, repository, context):
        self.workflow = yaml.safe_load((repository.project / ".github/workflows/lanes.yml").read_text())
        self.jobs = self.workflow["jobs"]
        self.results, self.outputs, self.artifacts = {}, {}, {}
        self.machines = {}  # The latest machine of each name.
        self._repository = repository
        self._context = context | {"github.run_attempt": 1}

    @property
    def merged(self):
        return json.loads(self.artifacts["lanes-report"]["result.json"])

    @property
    def failed_steps(self):
        return {name: machine.failed_steps for name, machine in self.machines.items() if machine.failed_steps}

    @property
    def failures(self):
        """The output of the machines that failed, for the message of an assertion."""
        return "\n".join(self.machines[name].output for name in self.failed_steps)

    def play(self):
        pending = list(self.jobs)
        while pending:
            id = next(id for id in pending if not set(self.jobs[id].get("needs", ())) & set(pending))
            pending.remove(id)
            self.play_job(id)
        return self

    def rerun_job(self, id):
        self._context["github.run_attempt"] += 1
        return self.play_job(id)

    def rerun_failed_jobs(self):
        """Play the failed machines again, and every machine of the jobs that follow them."""
        self._context["github.run_attempt"] += 1
        repeated = set()
        for id in list(self.results):
            follows = not repeated.isdisjoint(self.jobs[id].get("needs", ()))
            if follows or self.results[id] == "failure":
                repeated.add(id)
                self.play_job(id, only=None if follows else self.failed_steps)
        return self

    def play_job(self, id, only=None):
        job = self.jobs[id]
        needs = job.get("needs", [])
        context = self._context | {"github.job": id, "needs.*.result": [self.results[need] for need in needs]}
        for need in needs:
            context[f"needs.{need}.result"] = self.results[need]
            context |= {f"needs.{need}.outputs.{name}": value for name, value in self.outputs.get(need, {}).items()}
        if not is_due(job, context, failed=any(self.results[other] != "success" for other in self._ancestors(id))):
            self.results[id] = "skipped"
            return "skipped"
        names = []
        for entry in job.get("strategy", {"matrix": {"include": [{}]}})["matrix"]["include"]:
            cell = context | {f"matrix.{key}": fill(value, context) for key, value in entry.items()}
            names.append(fill(job.get("name", id), cell))
            if only is None or names[-1] in only:
                self.machines[names[-1]] = Runner(self, self._repository, names[-1], job, cell).play()
                self.outputs[id] = {name: fill(value, cell) for name, value in job.get("outputs", {}).items()}
        self.results[id] = "failure" if set(names) & set(self.failed_steps) else "success"
        return self.results[id]

    def _ancestors(self, id):
        needs = self.jobs[id].get("needs", [])
        return set(needs).union(*map(self._ancestors, needs))


class Runner(Machine):
    """A hosted runner. Each is new, but the same machine of every run has the same paths."""

    def __init__(self, run, repository, name, job, context):
        folder = repository.folder / re.sub(r"\W+", "-", name)[:40]
        shutil.rmtree(folder, ignore_errors=True)
        super().__init__(folder)
        self.checkout.mkdir()
        self.pythons = []  # The versions that actions/setup-python was asked for.
        self._run, self._repository, self._job, self._context = run, repository, job, context
        self._files = {name: folder / name for name in ("GITHUB_PATH", "GITHUB_ENV", "GITHUB_OUTPUT")}
        paths = {"RUNNER_TEMP": folder / "temp", "GITHUB_STEP_SUMMARY": folder / "summary"}
        self.env |= {name: str(path) for name, path in (self._files | paths).items()}
        self.env |= {"GITHUB_ACTIONS": "true", "CI": "true", "GITHUB_WORKSPACE": str(self.checkout)}
        for name in ("event_name", "ref", "sha", "run_id", "run_attempt", "job"):
            self.env[f"GITHUB_{name.upper()}"] = str(context[f"github.{name}"])
        context["runner.temp"] = self.env["RUNNER_TEMP"]
        for name, value in (run.workflow.get("env", {}) | job.get("env", {})).items():
            self.env[name] = context[f"env.{name}"] = fill(value, context)

    def play(self):
        for step in self._job["steps"]:
            if is_due(step, self._context, bool(self.failed_steps)):
                for file in self._files.values():
                    file.write_text("")
                passed = self._play_step(step)
                if not (passed or step.get("continue-on-error")):
                    self.failed_steps.append(step.get("name") or step.get("uses") or step["run"])
                self._context[f"steps.{step.get('id')}.outcome"] = "success" if passed else "failure"
                self._read_files(step.get("id"))
        return self

    def _read_files(self, step_id):
        lines = {name: file.read_text().splitlines() for name, file in self._files.items()}
        for folder in lines["GITHUB_PATH"]:
            self.add_to_path(folder)
        self.env |= dict(line.split("=", 1) for line in lines["GITHUB_ENV"])
        self._context.update(f"steps.{step_id}.outputs.{line}".split("=", 1) for line in lines["GITHUB_OUTPUT"])

    def _play_step(self, step):
        env, inputs = (
            {key: fill(value, self._context) for key, value in step.get(part, {}).items()} for part in ("env", "with")
        )
        if "run" in step:
            return self.passes(fill(step["run"], self._context), env)
        action = re.sub("[/-]", "_", step["uses"].partition("@")[0].removeprefix("actions/"))
        return getattr(self, f"_{action}")(inputs) is not False

    def _checkout(self, inputs):
        depth = [] if inputs.get("fetch-depth") == "0" else [f"--depth={inputs.get('fetch-depth', 1)}"]
        origin = ["-c", "protocol.version=2", "fetch", "-q", *depth, self._repository.project.root.as_uri()]
        for command in (["init", "-q"], [*origin, self._context["github.sha"]], ["checkout", "-q", "FETCH_HEAD"]):
            subprocess.run(["git", *command], cwd=self.checkout, env=self.env, check=True, stderr=subprocess.DEVNULL)

    def _setup_python(self, inputs):
        """Put each of the jobs' Pythons first on the PATH. The one for Lanes is the machine's stand-in."""
        for version in inputs["python-version"].splitlines() if "allow-prereleases" in inputs else ():
            self.pythons.append(version)
            folder = self.folder / "tool-cache" / version
            folder.mkdir(parents=True)
            executable = sys.executable if version == OWN else other_python()[1].executable
            for name in ("python", "python3", f"python{version}"):
                (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(executable)} "$@"\n')
                (folder / name).chmod(0o755)
            self.add_to_path(folder)

    def _upload_artifact(self, inputs):
        assert not re.search(r'[":<>|*?\r\n/\\]', inputs["name"])
        assert inputs["overwrite"] == "True"
        files = {}
        for path in map(Path, inputs["path"].splitlines()):
            below = {str(file.relative_to(path)): file for file in path.rglob("*")} if path.is_dir() else {}
            files |= {name: file.read_bytes() for name, file in (below or {path.name: path}).items() if file.is_file()}
        if files:
            self._run.artifacts[inputs["name"]] = files
        return bool(files) or inputs["if-no-files-found"] != "error"

    def _download_artifact(self, inputs):
        if "name" in inputs:
            names = [inputs["name"]]
        else:
            assert inputs["merge-multiple"] == "True"
            start, choices, end = re.fullmatch(r"([^{]*)\{?([^}]*)\}?(.*)", inputs["pattern"]).groups()
            globs = [start + choice + end for choice in choices.split(",")]
            names = [name for name in self._run.artifacts if any(fnmatchcase(name, glob) for glob in globs)]
        for name in names:
            for file, content in self._run.artifacts.get(name, {}).items():
                path = self.checkout / inputs.get("path", ".") / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        return all(name in self._run.artifacts for name in names)

    def _cache_restore(self, inputs):
        """Unpack the newest entry with the prefix, from the run's own ref or else from the default branch."""
        for ref in (self._context["github.ref"], MAIN):
            for entry_ref, key, archive in reversed(self._repository.cache):
                if entry_ref == ref and key.startswith(inputs["restore-keys"]):
                    Path(inputs["path"]).mkdir(parents=True, exist_ok=True)
                    subprocess.run(["tar", "-x", "-C", inputs["path"]], input=archive, check=True)
                    return

    def _cache_save(self, inputs):
        ref = self._context["github.ref"]
        assert (ref, inputs["key"]) not in [entry[:2] for entry in self._repository.cache], "an entry never changes"
        archive = subprocess.check_output(["tar", "-c", "-C", inputs["path"], "."])
        self._repository.cache.append((ref, inputs["key"], archive))
