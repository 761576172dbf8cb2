import json
import signal
import time

import pytest

from tests.support import wait_until

ENV = {"STORE": "tok_Zk3Jq8vXw2Lr7TnB5yHc"}


def publishing(project, server, jobs):
    project.jobs(jobs, top=f"publish: {{to: '{server.url}', token: STORE}}")


def test_artifacts_are_published_after_a_pass_a_failure_and_a_timeout(project, server):
    publishing(
        project,
        server,
        """
        passes: {run: echo a > a.png, artifacts: a.png}
        fails: {run: echo b > b.txt; false, artifacts: b.txt}
        hangs: {run: echo c > c.txt; sleep 60, artifacts: c.txt, timeout: 2s}
        blocked: {run: "true", needs: fails}
        """,
    )
    run = project.run("-j3", expect=1, env=ENV)
    assert {name.removeprefix(run.result["id"] + "/") for name in server.files} == {
        *("result.json", "junit.xml", "report.html"),
        *("jobs/main-passes.zip", "jobs/main-fails.zip", "jobs/main-hangs.zip", "jobs/main-passes/artifacts/a.png"),
    }
    assert server.unzipped("main-fails.zip")["artifacts/b.txt"] == b"b\n"
    assert {"artifacts/c.txt", "dumps/processes.txt"} <= server.unzipped("main-hangs.zip").keys()
    assert json.loads(server.files[f"{run.result['id']}/result.json"]) == run.result
    assert {headers["Authorization"] for _, headers in server.puts} == {f"Bearer {ENV['STORE']}"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_artifacts_are_published_after_a_signal(project, server, number):
    publishing(
        project, server, "a: {run: echo work > a.txt; sleep 60, artifacts: '*.txt', teardown: echo last > b.txt}"
    )
    run = project.start("run", env=ENV)
    project.wait_for("a.txt")
    run.signal(number)
    if number == signal.SIGINT:
        wait_until(lambda: "Ctrl-C" in run.output)
        time.sleep(0.2)  # a second one that comes sooner is taken for an echo of the first
        run.signal(number)
    assert run.wait_for_guardian().outcomes == {"main/a": "cancelled"}
    files = server.unzipped("main-a.zip")
    assert (files["artifacts/a.txt"], files["artifacts/b.txt"]) == (b"work\n", b"last\n")
    assert json.loads(server.files[f"{run.result['id']}/result.json"])["exit_code"] == 128 + number


@pytest.mark.parametrize("refused", [".zip", "result.json"])
def test_a_failed_upload_turns_the_run_red_and_can_be_repeated(project, server, refused):
    publishing(project, server, "a: {run: echo work > a.txt, artifacts: a.txt, allow_failure: true}")
    server.answer = lambda name: 403 if name.endswith(refused) else 201
    run = project.run("--out", "out", expect=1, env=ENV)
    assert run.outcomes == {"main/a": "passed"}
    assert "403 Forbidden" in run.output
    assert "403 Forbidden" in (run.folder / "junit.xml").read_text()
    assert "403" in project.lanes("publish", expect=1, env=ENV).stderr
    server.answer = lambda _: 201
    server.files.clear()
    project.lanes("publish", run.result["id"], expect=0, env=ENV)
    assert server.unzipped("main-a.zip")["artifacts/a.txt"] == b"work\n"
    assert json.loads(server.files[f"{run.result['id']}/result.json"])["outcome"] == "error"


def test_a_stop_during_a_stuck_upload_ends_the_run(project, server):
    publishing(project, server, "a: {run: echo said}")
    server.answer = lambda _: server.closing.wait() and None
    run = project.start("run", env=ENV)
    wait_until(lambda: server.puts)
    run.signal(signal.SIGTERM)
    wait_until((run.folder / "result.json").exists)
    server.closing.set()
    assert "Could not publish jobs/main-a" in run.wait(143).result["problems"][0]


def test_publish_says_what_it_lacks(project, server):
    project.jobs("a: {run: 'true'}")
    assert "nowhere to publish" in project.lanes("publish", expect=2).stderr
    run = project.run("--out", "out", expect=0)
    publishing(project, server, "a: {run: 'true'}")
    assert "STORE, for publishing: it is not set" in project.lanes("publish", expect=2).stderr
    assert "There is no run other" in project.lanes("publish", "other", expect=2, env=ENV).stderr
    project.write("out/result.json", json.dumps(run.result).replace("jobs/main-a", "jobs/../.."))
    assert "leads out of the run's folder" in project.lanes("publish", "out", expect=2, env=ENV).stderr
    assert server.puts == []
