"""A runner plugin gets workers, retries and the audit from Lanes, and cannot hide a problem."""

import pytest

from tests.runners.support import configure, counts, notes

TOOL = """
import os, pathlib, sys

if sys.argv[1:] == ["--list"]:
    print("a", "b", "c", sep="\\n")
    sys.exit(int(os.environ.get("LIST_EXIT", 0)))
folder = pathlib.Path(os.environ["LANES_JOB_DIR"])
failing = os.environ.get("FAILS") or (os.environ.get("FAILS_ONCE") if os.environ["LANES_ATTEMPT"] == "1" else "")
results = {test: "failed" if test == failing else "passed" for test in sys.argv[1:]}
with open(folder / "notes", "a") as notes:
    print(*results, sep="\\n", file=notes)
text = "".join(f"{test} {status}\\n" for test, status in results.items())
print(text, end="")
if "REPORT" in os.environ:
    pathlib.Path(os.environ["REPORT"]).write_text(text)
if "XML" in os.environ:
    cases = "".join(f'<testcase name="{test}"/>' for test in results)
    pathlib.Path(os.environ["XML"]).write_text(f"<testsuite>{cases}</testsuite>")
sys.exit(failing in results)
"""
PLUGINS = """
import sys
from lanes.api import BatchCommand, Case, SuiteRunner

class Honest(SuiteRunner):
    def list_tests(self, job):
        return job.capture([*job.command, "--list"]).split()
    def command_for(self, job, batch):
        return BatchCommand(command=[*job.command, *batch.tests], results="stdout")
    def read_cases(self, job, batch, text):
        return [Case(id=test, name=test, status=status) for test, status in map(str.split, text.splitlines())]

class Report(Honest):
    def command_for(self, job, batch):
        return BatchCommand(command=[*job.command, *batch.tests], env={"REPORT": batch.report_path}, results="report")

class Globs(Honest):
    def command_for(self, job, batch):
        return BatchCommand(command=[*job.command, *batch.tests], env={"XML": "fresh.xml"}, junit=["fresh.xml"])

class Stale(Honest):
    def command_for(self, job, batch):
        return BatchCommand(command=[*job.command, *batch.tests], junit=["stale.xml"])

class Omits(Honest):
    def read_cases(self, job, batch, text):
        return super().read_cases(job, batch, text)[1:]

class Passes(Honest):
    def read_cases(self, job, batch, text):
        return super().read_cases(job, batch, text.replace("failed", "passed"))

class Invents(Honest):
    def read_cases(self, job, batch, text):
        return super().read_cases(job, batch, text + "d passed")

class Swallows(Honest):
    def list_tests(self, job):
        try:
            return super().list_tests(job)
        except Exception:
            return ["a"]

class Exits(Honest):
    def command_for(self, job, batch):
        sys.exit(0)

class Empty(Honest):
    def list_tests(self, job):
        return []
"""
JOBS = {
    "Honest": {"workers": 2, "retries": 1, "env": {"FAILS_ONCE": "b"}},
    "Report": {"workers": 2},
    "Globs": {},
    "Stale": {},
    "Omits": {},
    "Passes": {"env": {"FAILS": "b"}, "retries": 1},
    "Invents": {},
    "Swallows": {"env": {"LIST_EXIT": "3"}},
    "Exits": {},
    "Empty": {},
}


@pytest.fixture(scope="module")
def run(module_project):
    project = module_project
    project.write("tool.py", TOOL)
    project.write("stale.xml", '<testsuite><testcase name="a"/><testcase name="b"/><testcase name="c"/></testsuite>')
    project.write("site/demo.py", PLUGINS)
    project.write("site/demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
    entries = "".join(f"{name.lower()} = demo:{name}\n" for name in JOBS)
    project.write("site/demo-1.0.dist-info/entry_points.txt", f"[lanes.runners]\n{entries}")
    jobs = {name: {"run": ["python", "tool.py"], "suite": name.lower()} | keys for name, keys in JOBS.items()}
    configure(project, {"main": jobs})
    return project.run(env={"PYTHONPATH": str(project / "site")}, expect=1)


def test_workers_share_the_tests_and_a_retry_runs_only_the_failed_one(run):
    job = run.job("main/Honest")
    assert (job["outcome"], counts(job)) == ("flaky", {"passed": 3, "flaky": 1})
    assert sorted(notes(run, "main/Honest")) == ["a", "b", "b", "c"]
    assert "b passed" in run.log("main/Honest")


@pytest.mark.parametrize("name", ["Report", "Globs"])
def test_results_may_come_from_files(run, name):
    job = run.job(f"main/{name}")
    assert (job["outcome"], counts(job)) == ("passed", {"passed": 3})


@pytest.mark.parametrize(
    ("name", "outcome", "cause"),
    [
        ("Stale", "error", "its JUnit is stale"),
        ("Omits", "error", "1 test did not run: a"),
        ("Passes", "failed", "exit code 1, which no test explains"),
        ("Invents", "error", "(from demo 1.0) reported a result for d, which it had not listed"),
        ("Swallows", "error", "a command of the runner plugin 'swallows' failed: exit code 3"),
        ("Exits", "error", "'exits' (from demo 1.0) failed in command_for"),
        ("Empty", "error", "the runner plugin 'empty' listed none"),
    ],
)
def test_a_broken_plugin_cannot_make_the_job_green(run, name, outcome, cause):
    job = run.job(f"main/{name}")
    assert job["outcome"] == outcome
    assert cause in job["reason"]
