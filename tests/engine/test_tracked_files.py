"""A job that changes tracked files is named, and its retry cannot clear a failure."""

import pytest

FIXES_ITSELF = {
    "rewrite": "grep -q fixed app.py || { echo fixed > app.py; exit 1; }",
    "rewrite-a-dirty-file": "grep -q fixed dirty.py || { echo fixed > dirty.py; exit 1; }",
    "remove": "test ! -e app.py || { rm app.py; exit 1; }",
    "chmod": "test -x app.py || { chmod +x app.py; exit 1; }",
    "in-the-retry": "test $LANES_ATTEMPT = 2; echo fixed > app.py",
}
HARMLESS = "cp app.py untracked; cat untracked > app.py; test $LANES_ATTEMPT = 2"


def prepare(project, script, keys=""):
    project.write("app.py", "x=1\n")
    project.write("dirty.py", "committed\n")
    project.write("job.sh", script)
    project.jobs(f"format: {{run: sh -e job.sh, retries: 1{keys}}}")
    project.commit()
    project.write("dirty.py", "edited\n")


@pytest.mark.parametrize("workspace", ["checkout", "copy"])
@pytest.mark.parametrize("change", FIXES_ITSELF)
def test_a_retry_on_changed_tracked_files_cannot_clear_a_failure(project, change, workspace):
    prepare(project, FIXES_ITSELF[change], f", workspace: {workspace}")
    job = project.run(expect=1).job("main/format")
    assert job["outcome"] == "failed"
    name = "dirty.py" if "dirty" in change else "app.py"
    assert job["reason"] == f"exit code 1; a retry cannot clear that, because tracked files have changed: {name}"


def test_a_check_that_rewrites_files_is_not_cleared_either(project):
    prepare(project, "true", f", check: '{FIXES_ITSELF['rewrite']}'")
    assert project.run(expect=1).outcomes == {"main/format": "failed"}


def test_untracked_files_unchanged_content_and_the_work_of_setup_do_not_stop_a_retry(project):
    prepare(project, HARMLESS, ", setup: echo generated > dirty.py")
    assert project.run(expect=0).outcomes == {"main/format": "flaky"}


def test_only_the_job_that_changed_a_tracked_file_is_named(project):
    project.write("app.py", "x=1\n")
    project.write("old.py", "")
    project.write("dirty.py", "")
    project.jobs("""
        first: {run: touch app.py untracked; sleep 0.1}
        format: {run: sleep 0.1; echo 'x = 1' > app.py; rm old.py; sleep 0.1, after: first}
        last: {run: sleep 0.1, after: format}
    """)
    project.commit()
    project.write("dirty.py", "edited")
    run = project.run(expect=0)
    assert {job["id"]: job["changed_files"] for job in run.result["jobs"]} == {
        "main/first": [],
        "main/format": ["app.py", "old.py"],
        "main/last": [],
    }
    assert "main/format: tracked files changed while it ran: app.py, old.py" in run.output


def test_each_attempt_in_a_sandbox_starts_from_fresh_files(project, tmp_path):
    project.write("app.py", "original\n")
    project.write(
        "job.sh",
        """
        grep -qx original app.py && test -e from-setup || exit 9
        for left in left "$HOME/left" "$TMPDIR/left"; do test ! -e "$left" || exit 9; touch "$left"; done
        echo "attempt $LANES_ATTEMPT" | tee app.py > out.txt
        echo run >> "$ORDER"
        test $LANES_ATTEMPT = 2
        """,
    )
    project.jobs(f"""
        agent:
          run: sh job.sh
          workspace: sandbox
          files: [app.py, job.sh]
          env: {{ORDER: {tmp_path}/order}}
          setup: touch from-setup; echo setup >> $ORDER
          teardown: echo teardown >> $ORDER
          artifacts: out.txt
          retries: 1
    """)
    run = project.run(expect=0)
    assert run.outcomes == {"main/agent": "flaky"}
    assert (tmp_path / "order").read_text().split() == ["setup", "run", "teardown"] * 2
    assert (run.job_folder("main/agent") / "attempts/1/artifacts/out.txt").read_text() == "attempt 1\n"
    assert (run.job_folder("main/agent") / "artifacts/out.txt").read_text() == "attempt 2\n"


def test_each_attempt_in_a_sandbox_gets_the_needed_artifacts_afresh(project):
    project.write("job.sh", FIXES_ITSELF["rewrite"].replace("app.py", "$LANES_NEEDS/build/app.py"))
    project.jobs("""
        build: {run: echo broken > app.py, artifacts: app.py}
        agent: {run: sh job.sh, workspace: sandbox, files: job.sh, needs: build, retries: 1}
    """)
    run = project.run(expect=1)
    job = run.job("main/agent")
    assert (job["outcome"], job["attempts"], len(job["received"])) == ("failed", 2, 1)
    assert "app.py" not in run.log("main/agent")  # Neither grep nor the shell has missed the file.


def test_changes_are_seen_where_git_status_fails_for_a_missing_filter(project):
    project.write("data.bin", "1")
    project.write(".gitattributes", "*.bin filter=lfs")
    prepare(project, FIXES_ITSELF["rewrite"])
    project.git("config", "filter.lfs.required", "true")
    project.git("config", "filter.lfs.clean", "no-such-program")
    project.write("data.bin", "2")
    run = project.run(expect=1)
    assert run.job("main/format")["changed_files"] == ["app.py"]
    assert run.result["scope"]["commit"] == project.git("rev-parse", "HEAD").strip()
