import json
import sys

import pytest

from tests.executors.docker.helpers import left_by

ARGUMENTS = ["two words", "$HOME", "a;b|c", "*", "it's", '"', "", "back\\nslash", "line\nbreak", "é"]
PASSING = '<testsuite><testcase classname="a" name="b"/></testsuite>'


@pytest.fixture(scope="module")
def run(shared_project, busybox, shell_only, no_shell):
    project = shared_project
    project.write("passing.xml", PASSING)
    project.write("sub/stale.txt", "from the checkout")
    project.write("sub/rewritten.txt", "old")
    project.jobs(
        rf"""
        arguments: {{run: {json.dumps(["printf", "<%s>", *ARGUMENTS])}}}
        environment: {{run: [env], cwd: sub, env: {{OWN: "it's", app.mode: a b}}, pass_env: [PASSED]}}
        shell-only:
          container: {{image: "{shell_only}", user: "1234"}}
          run: read -r xml < passing.xml || true; echo "$xml" > $LANES_JUNIT; echo made > made.txt
          artifacts: ["*.txt", "*.xml"]
        no-shell: {{container: "{no_shell}", run: "true"}}
        no-user: {{container: {{image: "{busybox}", user: nobody-here}}, run: "true"}}
        no-program: {{run: [absent, x]}}
        no-folder: {{run: "true", cwd: absent}}
        both-streams: {{run: "for n in $(seq 200); do echo out $n; echo err $n >&2; done"}}
        fails: {{run: echo why >&2; exit 129}}
        memory: {{container: {{image: "{busybox}", memory: 30MB}}, run: [tail, /dev/zero]}}
        artifacts:
          run: |
            echo new > sub/rewritten.txt; mkdir -p sub/many $LANES_JOB_DIR/notes
            for n in 1 2 3 4 5 6 7; do echo $n > "sub/many/$n é"; done
            ln sub/many/1* sub/hard; ln -s rewritten.txt sub/inside; ln -s /etc/passwd sub/outside; ln -s /etc sub/etc
            echo own > $LANES_JOB_DIR/notes/own; ln -s /etc/passwd $LANES_JOB_DIR/link
            echo forged > $LANES_JOB_DIR/output.log; echo logged
          artifacts: {{paths: [sub, sub/etc/passwd], unchanged: drop}}
        odd-name: {{run: "echo kept > $(printf 'odd\\377')", artifacts: odd*}}
        builds: {{run: echo new > sub/rewritten.txt, artifacts: sub/rewritten.txt}}
        needs: {{needs: builds, run: cat $LANES_NEEDS/builds/sub/rewritten.txt}}
        builds-a-link: {{run: ln -s /etc/passwd outside, artifacts: outside}}
        needs-a-link: {{needs: builds-a-link, run: "true"}}
        behind-links:
          run: |
            mkdir /tmp/logs real; cp passing.xml /tmp/logs; ln -s /tmp/logs outside; ln -s real inside; touch real/kept
          junit: outside/*.xml
          artifacts: [inside/*, outside/*]
        same-size-and-time:
          setup: touch -r sub/rewritten.txt time
          run: printf new > sub/rewritten.txt; touch -r time sub/rewritten.txt
          artifacts: sub
        whole-second: {{run: "touch -d '2001-01-01 00:00:00' sub/rewritten.txt", artifacts: sub}}
        same-without-tools:
          run: touch -r sub/rewritten.txt time; printf new > sub/rewritten.txt; touch -r time sub/rewritten.txt
            && rm /bin/stat /bin/md5sum
          artifacts: sub
        chmod-junit: {{run: chmod 755 passing.xml; chown app passing.xml, junit: passing.xml}}
        junit-by-two-names:
          run: mkdir run1; cp passing.xml run1/a.xml; ln -s run1 latest; ln -s a.xml run1/b.xml
          junit: [run1/*.xml, latest/*.xml]
        pipe: {{run: mkfifo sub/pipe; touch sub/made, artifacts: sub}}
        stale-junit: {{run: "true", junit: passing.xml}}
        retry:
          run: cp passing.xml out.xml; test $LANES_ATTEMPT = 2
          junit: out.xml
          retries: 1
        stale-on-retry:
          run: test $LANES_ATTEMPT = 2 || {{ cp passing.xml out.xml; exit 1; }}
          junit: out.xml
          retries: 1
        sandbox-retry:
          workspace: sandbox
          files: sub
          setup: test ! -e set-up; touch set-up
          run: |
            echo found $(cat sub/rewritten.txt) $(ls -d made ~/made /tmp/made $TMPDIR/made 2>/dev/null)
            echo $LANES_ATTEMPT | tee sub/rewritten.txt made ~/made /tmp/made $TMPDIR/made > $LANES_JOB_DIR/own
            test $LANES_ATTEMPT = 2
          artifacts: made
          retries: 1
        background:
          setup: (until [ -e ask ]; do sleep 0.1; done; echo heard; touch answer; sleep 600) &
          run: sleep 3; touch ask; until [ -e answer ]; do sleep 0.1; done; sleep 600 &
          teardown: ps > $LANES_JOB_DIR/ps
        kills-everything: {{run: kill -9 -1; kill -9 $$, teardown: echo torn down}}
        """,
        top=f'defaults: {{container: "{busybox}", timeout: 2m}}',
    )
    return project.run("-j", 4, env={"PASSED": "yes", "UNLISTED": "no"}, expect=1)


def ending(run, name):
    job = run.job(f"main/{name}")
    return f"{job['outcome']}: {job['reason']}"


def test_arguments_arrive_unchanged(run):
    assert run.log("main/arguments") == "".join(f"<{argument}>" for argument in ARGUMENTS)


def test_the_log_has_stdout_and_stderr_in_the_order_that_they_were_written(run):
    assert run.log("main/both-streams") == "".join(f"out {n}\nerr {n}\n" for n in range(1, 201))


def test_only_declared_variables_arrive(run):
    lines = run.log("main/environment").splitlines()
    assert {"OWN=it's", "PASSED=yes", "HOME=/root", "LANES_JOB_DIR=/lanes/job", "PWD=/lanes/work/sub"} <= set(lines)
    assert "app.mode=a b" in lines
    assert not [line for line in lines if line.startswith("UNLISTED") or ".venv" in line]


def test_an_image_with_only_a_shell_is_enough(run):
    job = run.job("main/shell-only")
    assert (job["outcome"], job["tests"]["passed"]) == ("passed", 1)
    assert [artifact["path"] for artifact in job["artifacts"]] == ["made.txt"]


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("no-shell", "error", "needs /bin/sh"),
        ("no-user", "error", "nobody-here"),
        ("no-program", "error", "'absent' was not found"),
        ("no-folder", "error", "Check 'cwd'"),
        ("fails", "failed", "exit code 129"),
        ("memory", "inconclusive", "out of memory"),
        ("stale-junit", "error", "stale"),
        ("chmod-junit", "error", "stale"),
        ("stale-on-retry", "error", "out.xml"),
        ("retry", "flaky", "attempt 2"),
        ("kills-everything", "inconclusive", "SIGKILL"),
    ],
)
def test_each_ending_names_its_cause(run, name, start, words):
    assert ending(run, name).startswith(start)
    assert words in ending(run, name)


def test_what_the_job_wrote_comes_back_and_no_link_leads_out(run):
    folder = run.job_folder("main/artifacts")
    kept = {path.name: path.read_text() for path in (folder / "artifacts").rglob("*") if path.is_file()}
    many = {f"{n} é": f"{n}\n" for n in range(1, 8)}
    assert kept == {"rewritten.txt": "new\n", "inside": "new\n", "hard": "1\n", **many}
    assert "sub/outside was not kept" in str(run.job("main/artifacts")["notes"])
    assert not [path for path in folder.rglob("*") if path.is_symlink()]
    assert (folder / "notes/own").read_text() == "own\n"
    assert run.log("main/artifacts") == "logged\n"


def test_named_links_to_folders_count_as_on_the_host(run):
    job = run.job("main/behind-links")
    assert (job["outcome"], job["tests"]["passed"]) == ("passed", 1)
    assert [artifact["path"] for artifact in job["artifacts"]] == ["inside/kept"]


@pytest.mark.parametrize(
    ("name", "content"), [("same-size-and-time", "new"), ("same-without-tools", "new"), ("whole-second", "old")]
)
def test_a_file_that_changed_is_kept_whatever_its_size_and_time(run, name, content):
    assert [artifact["path"] for artifact in run.job(f"main/{name}")["artifacts"]] == ["sub/rewritten.txt"]
    assert (run.job_folder(f"main/{name}") / "artifacts/sub/rewritten.txt").read_text() == content


def test_a_report_with_several_names_counts_once(run):
    job = run.job("main/junit-by-two-names")
    assert (job["outcome"], job["tests"]["passed"]) == ("passed", 1)


def test_a_pipe_among_the_artifacts_is_named_and_not_read(run):
    job = run.job("main/pipe")
    assert [artifact["path"] for artifact in job["artifacts"]] == ["sub/made"]
    assert "sub/pipe was not kept" in str(job["notes"])


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are all UTF-8")
def test_a_file_whose_name_is_not_utf_8_is_kept(run):
    assert (run.job_folder("main/odd-name") / "artifacts/odd\udcff").read_text() == "kept\n"


def test_a_job_gets_the_artifacts_that_it_needs(run):
    assert run.log("main/needs") == "new\n"


def test_a_link_out_of_the_workspace_is_not_left_out_of_a_hand_over_in_silence(run):
    assert ending(run, "builds-a-link").startswith("error: the jobs that wait for it would get its artifacts without")
    assert run.outcomes["main/needs-a-link"] == "blocked"


def test_each_attempt_of_a_sandbox_starts_from_fresh_files_and_keeps_its_evidence(run):
    assert ending(run, "sandbox-retry").startswith("flaky")
    assert [line for line in run.log("main/sandbox-retry").splitlines() if "found" in line] == ["found old"] * 2
    folder = run.job_folder("main/sandbox-retry")
    names = ["attempts/1/own", "attempts/1/artifacts/made", "own", "artifacts/made"]
    assert [(folder / name).read_text() for name in names] == ["1\n", "1\n", "2\n", "2\n"]


def test_a_server_from_setup_keeps_its_output_and_ends_with_the_job(run):
    assert (ending(run, "background"), run.log("main/background").count("heard\n")) == ("passed: ", 1)
    assert "sleep 600" not in (run.job_folder("main/background") / "ps").read_text()


def test_teardown_runs_although_the_job_killed_every_process(run):
    assert run.log("main/kills-everything") == "torn down\n"


def test_nothing_is_left_and_the_checkout_is_untouched(run, api, shared_project):
    assert left_by(api, run.result["id"]) == []
    assert (shared_project / "sub/rewritten.txt").read_text() == "old"
