"""A plugin runs on the host even for a job in a container, so removing the container does not end what it started."""

import psutil

from tests.plugins.conftest import install  # noqa: F401

RUNNER = """
import subprocess

class Plugin:
    def list_tests(self, job):
        with open("child", "w") as file:
            print(subprocess.Popen(["sleep", "60"]).pid, file=file)
        return ["a"]

    def command_for(self, job, batch):
        return BatchCommand(results="stdout")

    def read_cases(self, job, batch, text):
        return [Case(id="a", name="a", status="passed")]
"""


def test_a_process_that_a_runner_starts_on_the_host_ends_with_the_job(project, install, busybox):  # noqa: F811
    project.jobs(f"a: {{run: ['true'], suite: acme, container: '{busybox}'}}")
    project.run(env=install("runners", RUNNER), expect=0)
    assert not psutil.pid_exists(int((project / "child").read_text()))
