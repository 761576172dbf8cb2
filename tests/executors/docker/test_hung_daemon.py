"""A stop ends soon wherever the daemon hangs, and what could not be saved then is saved by `lanes teardown`."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest

from tests.executors.docker.helpers import containers_of, left_by, wait_for_log
from tests.executors.docker.proxy import Proxy
from tests.support import PATIENCE, Project, tool, wait_until

WORK = "echo evidence | tee out.txt > $LANES_JOB_DIR/own.txt; echo running"
WITH_SERVICE = "run: 'true', services: {db: {image: IMAGE, command: sleep 600}}"


class Hang(NamedTuple):
    request: str | None  # the first that is not answered; None hangs the daemon while the job runs
    keys: str = f"run: {WORK}"
    has_evidence: bool = True
    freezes: bool = False  # otherwise the daemon still answers every other request, as with one stuck container
    over_tcp: bool = False


HANGS = {
    "create": Hang(r"POST \S*/containers/create", has_evidence=False, freezes=True),
    "network": Hang(r"POST \S*/networks/create", WITH_SERVICE, has_evidence=False),
    "service": Hang(r"POST \S*/start", WITH_SERVICE, has_evidence=False),
    "exec": Hang(r"POST \S*/exec ", has_evidence=False, freezes=True, over_tcp=True),
    "running": Hang(None, f"run: {WORK}; sleep 600, teardown: 'true'"),
    "copy-out": Hang(r"GET \S*/archive"),
    "remove": Hang(r"DELETE ", over_tcp=True),
}


class Stop(NamedTuple):
    project: Project
    run: object
    seconds: float


def stop_once_hung(project, proxy, over_tcp=False, freeze_when_running=False):
    run = project.start("run", "-j", 2, env={"DOCKER_HOST": proxy.url if over_tcp else proxy.socket_url})
    if freeze_when_running:
        wait_for_log(run, "running")
        proxy.freeze()
    assert proxy.has_hung.wait(PATIENCE), run.output
    began = time.monotonic()
    run.signal(signal.SIGTERM)
    run.wait(128 + signal.SIGTERM)
    seconds = time.monotonic() - began
    proxy.die()
    return Stop(project, run, seconds)


@pytest.fixture(scope="module")
def stops(tmp_path_factory, daemon, busybox):
    """Each hang in a run of its own. They run at once, because they mostly wait."""
    with ExitStack() as stack, ThreadPoolExecutor(len(HANGS) + 1) as pool:

        def prepare(name, jobs):
            project = stack.enter_context(closing(Project(tmp_path_factory.mktemp(name))))
            project.jobs(jobs.replace("IMAGE", f"'{busybox}'"))
            stack.callback(project.lanes, "sweep")
            return project, stack.enter_context(Proxy(daemon.endpoint.socket_path))

        futures = {}
        for name, hang in HANGS.items():
            project, proxy = prepare(name, f"job: {{container: IMAGE, artifacts: out.txt, {hang.keys}}}")
            proxy.hang_at(hang.request, hang.freezes)
            futures[name] = pool.submit(stop_once_hung, project, proxy, hang.over_tcp, not hang.request)

        # Only the end of the run removes a container that carries the label of no running job.
        start = f"{tool('docker')} run -d --label lanes.run=$LANES_RUN_ID --label lanes.job=none IMAGE sleep 600"
        project, proxy = prepare("end-of-run", f"job: {{run: {start}}}")
        proxy.hang_at("DELETE ")
        futures["end-of-run"] = pool.submit(stop_once_hung, project, proxy)
        yield futures


@pytest.mark.parametrize("name", [*HANGS, "end-of-run"])
def test_a_stop_ends_soon_and_leaves_the_rest_to_a_later_teardown(stops, api, name):
    project, run, seconds = stops[name].result()
    assert seconds < 15
    assert run.result["signal"] == signal.SIGTERM
    assert (run.folder / "report.html").exists()
    assert (run.folder / "journal.ndjson").exists()

    project.lanes("teardown", expect=0)
    assert left_by(api, run.result["id"]) == []
    assert not (run.folder / "journal.ndjson").exists()
    if name in HANGS and HANGS[name].has_evidence:
        assert {path.name for path in run.job_folder("main/job").rglob("*.txt")} >= {"out.txt", "own.txt"}


def test_a_slow_daemon_is_waited_for_after_a_stop(project, api, busybox, proxy):
    project.jobs(f"job: {{container: '{busybox}', artifacts: '*.txt', run: touch a.txt b.txt; {WORK}; sleep 600}}")
    run = project.start("run", env={"DOCKER_HOST": proxy.socket_url})
    run_id = wait_for_log(run, "running")
    proxy.delay = 2
    run.signal(signal.SIGTERM)
    job = run.wait().job("main/job")
    assert job["seconds"] > 12
    assert (job["outcome"], [each["path"] for each in job["artifacts"]]) == ("cancelled", ["a.txt", "b.txt", "out.txt"])
    assert (run.job_folder("main/job") / "own.txt").read_text() == "evidence\n"
    assert left_by(api, run_id) == []


def test_the_guardian_writes_the_reports_although_the_daemon_hangs(project, api, busybox, proxy):
    project.jobs(f"job: {{container: '{busybox}', artifacts: out.txt, run: {WORK}; sleep 600}}")
    run = project.start("run", env={"DOCKER_HOST": proxy.socket_url})
    run_id = wait_for_log(run, "running")
    [slot] = {each["Labels"]["lanes.owner"] for each in containers_of(api, run_id)}
    proxy.freeze()
    run.signal(signal.SIGSTOP)
    os.kill(int(slot.rpartition(":")[2]), signal.SIGKILL)
    run.signal(signal.SIGKILL)
    wait_until((run.wait().folder / "result.json").exists, 15)
    proxy.die()
    project.lanes("teardown", expect=0)
    assert left_by(api, run_id) == []
    assert list(run.job_folder("main/job").rglob("out.txt"))
