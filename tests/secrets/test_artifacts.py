"""What is masked in the log is not published, and what is masked is not handed on in a green run."""

import json
import os
import signal

import psutil
import pytest

from lanes.secrets.committed import committed_values
from tests.secrets.leaks import SECRET, leaking_files

USER = {"DOCKER_USERNAME": "acmecorp"}
# The job's own text does not hold the name, so only the other files decide whether it is committed.
BUILD = """build: {run: 'echo import acme""corp > app.py', artifacts: app.py%s}\n"""
DEPLOY = "deploy: {%s: build, secrets: DOCKER_USERNAME, run: 'touch ran; cp $LANES_NEEDS/build/app.py shipped.py'}"


def test_a_committed_value_is_handed_on_intact_in_text_archives_and_names(project):
    project.write("acmecorp/__init__.py", "import acmecorp.core\n")
    project.jobs(
        """
        build:
          run: mkdir -p dist; cp acmecorp/__init__.py dist/app.py; tar -czf dist/acmecorp.tgz acmecorp
          artifacts: dist/*
        deploy: {needs: build, secrets: DOCKER_USERNAME, run: 'diff -r dist $LANES_NEEDS/build/dist; cat dist/app.py'}
        """
    )
    project.commit()
    run = project.run(expect=0, env=USER)
    assert run.log("main/deploy") == "import ***.core\n"
    assert [each["path"] for each in run.job("main/build")["artifacts"]] == ["dist/acmecorp.tgz", "dist/app.py"]
    project.run("--shard", "1/1", "--out", ".lanes/part", expect=0, env=USER)
    project.lanes("merge", ".lanes/part", "--out", ".lanes/whole", "--finish", expect=0, env=USER)


def test_a_job_that_needs_a_masked_file_does_not_run(project):
    project.jobs(BUILD % "" + DEPLOY % "needs")
    project.commit()
    deploy = project.run(expect=1, env=USER).job("main/deploy")
    assert deploy["outcome"] == "error"
    assert "app.py (it holds the value of DOCKER_USERNAME)" in deploy["reason"]
    assert "commit a file that holds it" in deploy["reason"]
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    "build", [BUILD % "", (BUILD % ", allow_failure: true").replace("> app.py", "> app.py; false")]
)
def test_a_job_after_a_masked_file_runs_without_it_and_the_run_is_red(project, build):
    project.jobs(build + (DEPLOY % "after").replace("shipped.py", "shipped.py || true"))
    run = project.run(expect=1, env=USER)
    assert "app.py (it holds the value of DOCKER_USERNAME)" in run.result["problems"][0]
    assert (project / "ran").exists()
    assert not (project / "shipped.py").exists()


def test_after_a_failure_a_masked_log_is_still_handed_on(project):
    project.jobs((BUILD % "").replace("> app.py", "> app.py; false") + DEPLOY % "after")
    assert project.run(expect=1, env=USER).outcomes["main/deploy"] == "passed"
    assert (project / "shipped.py").read_text() == "import ***\n"


def test_a_masked_file_is_not_handed_on_by_a_merge(project):
    project.jobs(BUILD % "" + "other: {run: 'true'}\n" + DEPLOY % "needs")
    project.write("lanes.yaml", (project / "lanes.yaml").read_text().replace("needs: build", "needs: [build, other]"))
    for shard in (1, 2):
        project.run("--shard", f"{shard}/2", "--out", f".lanes/parts/{shard}", env=USER)
    merged = project.lanes("merge", ".lanes/parts", "--out", ".lanes/whole", "--finish", expect=1, env=USER)
    assert "DOCKER_USERNAME" in merged.job("main/deploy")["reason"]
    assert not (project / "ran").exists()


@pytest.mark.parametrize("first", [USER, {}])
def test_a_cache_hit_neither_hands_on_a_masked_file_nor_keeps_a_plain_one(project, first):
    project.write(".gitignore", "app.py\nran\nshipped.py\n")
    project.jobs(BUILD % ", cache: true" + DEPLOY % "needs")
    project.commit()
    project.run("main/build", expect=0, env=first)
    run = project.run(expect=1, env=USER)
    assert run.outcomes == {"main/build": "passed" if first else "cached", "main/deploy": "error"}
    assert (run.job_folder("main/build") / "artifacts/app.py").read_text() == "import ***\n"


def test_an_inherited_credential_is_not_published_and_the_masked_copy_says_so(project):
    project.write("settings.py", "KEY = ''\n")
    project.jobs(
        """
        text: {run: 'echo "$API_TOKEN" > debug.log', artifacts: debug.log}
        packed: {run: 'echo "$API_TOKEN" | gzip > trace.gz', artifacts: trace.gz}
        commits:
          run: echo "$API_TOKEN" >> settings.py; git -c user.name=a -c user.email=a@b.invalid commit -qam more
          artifacts: settings.py
          serial: true
        """,
        top="publish: .lanes/store",
    )
    project.commit()
    run = project.run(expect=1, env={"API_TOKEN": SECRET})
    assert leaking_files(project / ".lanes") == []
    assert run.outcomes["main/text"] == "passed"
    assert "trace.gz (it holds the value of API_TOKEN and is not text)" in run.job("main/packed")["reason"]
    assert run.job("main/text")["artifacts"][0]["masked"] == ["API_TOKEN"]
    record = json.loads((run.job_folder("main/text") / "masked-artifacts.json").read_text())
    assert record["variables"] == {"artifacts/debug.log": ["API_TOKEN"]}


@pytest.mark.parametrize("declared", [False, True])
def test_a_later_teardown_without_the_value_publishes_only_the_log(project, declared):
    project.write(
        "test_it.py",
        """
        import os, pathlib, time

        def test_fails():
            pathlib.Path("debug.log").write_text(os.environ["API_TOKEN"])
            raise ValueError(os.environ["API_TOKEN"])

        def test_hangs():
            pathlib.Path("ready").write_text("yes\\n")
            time.sleep(60)
        """,
    )
    secrets = ["API_TOKEN"] if declared else []
    project.jobs(
        f"a: {{run: [pytest, -p, 'no:randomly'], suite: pytest, artifacts: debug.log, secrets: {secrets}}}",
        top="publish: .lanes/store",
    )
    run = project.start("run", env={"API_TOKEN": SECRET})
    project.wait_for("ready")
    family = [psutil.Process(run.process.pid), *psutil.Process(run.process.pid).children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            os.kill(process.pid, number)
    run.wait()
    project.lanes("teardown")
    assert list((project / ".lanes/store").glob("*/jobs/main-a.zip"))
    assert leaking_files(project / ".lanes/store") == []
    assert run.outcomes == {"main/a": "cancelled"}
    for kept in ("MAY-HOLD-SECRETS", "artifacts/debug.log"):
        assert (run.job_folder("main/a") / kept).exists() != declared


def test_only_whole_values_in_the_commit_count_as_committed(project):
    project.write("docs/a.bin", b"\0acmecorp-team -e.x\r\nfirst line\r\n")
    project.write("sub/tracked.txt", "")
    values = ["acmecorp", "acmecorp-team", "-e.x", "-e.*", "first line\nsecond line", "first line\n-e.x\n", "edited"]
    assert committed_values(values, project.root, "") == set()
    project.commit()
    project.write("sub/tracked.txt", "edited")
    project.write("untracked.txt", "second line")
    for commit in ("HEAD", ""):
        found = committed_values(values, project / "sub", commit)
        assert found == {"acmecorp", "acmecorp-team", "-e.x", "first line\n-e.x\n"}


@pytest.mark.parametrize(
    ("top", "env"), [("publish: .lanes/store", {}), ("", {"CI": "true"}), ("", {})], ids=["publish", "CI", "local"]
)
def test_an_archive_that_cannot_be_checked_leaves_the_machine_only_by_choice(project, top, env):
    project.write("closed", b"7z\xbc\xaf\x27\x1c\0")
    project.jobs(
        """
        inherits: {run: cp closed a.7z, artifacts: a.7z}
        declares: {run: cp closed b.7z, artifacts: b.7z, secrets: DECLARED}
        trusts: {run: cp closed c.7z, artifacts: c.7z, secrets: DECLARED, trust_archives: true}
        """,
        top=top,
    )
    run = project.run(expect=1, env={"API_TOKEN": SECRET, "DECLARED": "another-value", **env})
    is_published = bool(top or env)
    assert run.outcomes == {
        "main/inherits": "error" if is_published else "passed",
        "main/declares": "error",
        "main/trusts": "passed",
    }
    assert (run.job_folder("main/inherits") / "artifacts/a.7z").exists() != is_published
    assert run.job("main/declares")["reason"].endswith("give the job `trust_archives: true`")
    assert [artifact["path"] for artifact in run.job("main/trusts")["artifacts"]] == ["c.7z"]
