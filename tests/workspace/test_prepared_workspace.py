"""Copies, sandboxes and patches, through the real command."""

import shutil
import signal
from pathlib import Path

import pytest

from tests.workspace.repositories import snapshot

PINNED = """
    pin:
      matrix: {v: ['1.0', 'a\\1&b']}
      patches: [{file: pins.txt, regex: '(lib==).*', to: '\\1${{ matrix.v }}'}]
      run: cat pins.txt; git add --all; git describe --always --dirty; pwd > "$LANES_JOB_DIR/where"
"""


def place_of(run, id):
    return Path((run.job_folder(id) / "where").read_text().strip())


@pytest.fixture
def pinned(project):
    project.write("pins.txt", "lib==1.0\n")
    project.jobs(PINNED)
    project.commit()
    return project


def test_each_cell_works_in_its_own_patched_copy_and_leaves_nothing(pinned):
    before = snapshot(pinned.root)

    run = pinned.run(expect=0)

    same, changed = run.outcomes
    assert "dirty" not in run.log(same)
    assert run.log(changed).startswith("lib==a\\1&b\n")
    assert snapshot(pinned.root, without=[".lanes"]) == before
    assert not any(place_of(run, id).parent.parent.exists() for id in run.outcomes)
    assert (run.job_folder(same) / "patch.diff").read_bytes() == b""
    pinned.git("apply", run.job_folder(changed) / "patch.diff")
    assert (pinned / "pins.txt").read_text() == "lib==a\\1&b\n"


def test_keep_leaves_the_copy_and_says_where(pinned):
    run = pinned.run("--keep", "--matrix", "v=2.0rc1", expect=0)

    kept = place_of(run, "main/pin[v=2.0rc1]")
    assert str(kept) in run.stdout
    assert (kept / "pins.txt").read_text() == "lib==2.0rc1\n"
    shutil.rmtree(kept.parent.parent)


def test_plan_diff_shows_each_cell_and_runs_nothing(pinned):
    pinned.jobs(PINNED + "    drifted: {run: exit 0, patches: [{file: pins.txt, find: lib>=1, to: ''}]}")

    plan = pinned.lanes("plan", "--diff", "--matrix", "v=2", "--matrix", "v=3", expect=1)

    changes = [line for line in plan.stdout.splitlines() if line.startswith(("#", "-lib", "+lib"))]
    assert changes[:-1] == ["# main/pin[v=2]", "-lib==1.0", "+lib==2", "# main/pin[v=3]", "-lib==1.0", "+lib==3"]
    assert changes[-1].startswith("# main/drifted: the patch for pins.txt matched nothing")
    assert not (pinned / ".lanes").exists()


def test_a_patch_that_matches_nothing_is_an_error_and_the_job_does_not_run(pinned):
    pinned.write("pins.txt", "lib>=1.0\n")
    run = pinned.run("--matrix", "v=1.0", expect=1)

    job = run.job("main/pin[v=1.0]")
    assert (job["outcome"], job["attempts"]) == ("error", 0)
    assert "pins.txt matched nothing" in job["reason"]


def test_after_a_kill_the_checkout_is_as_it_was_and_the_copy_is_gone(pinned, tmp_path):
    pinned.jobs(PINNED.replace('"$LANES_JOB_DIR/where"', f"{tmp_path}/where; sleep 600"))
    before = snapshot(pinned.root)
    run = pinned.start("run", "--matrix", "v=2")
    copy = Path(pinned.wait_for("../where"))

    run.signal(signal.SIGKILL)
    run.wait_for_guardian()

    assert not copy.parent.parent.exists()
    assert snapshot(pinned.root, without=[".lanes"]) == before


def test_a_project_in_a_subfolder_starts_there_and_its_run_folder_is_left_out(project):
    project.write("shared.txt", "shared\n")
    project.write("app/lanes.yaml", "lanes: {main: {jobs: {a: {workspace: copy, run: cat ../shared.txt; ls}}}}")
    project.commit()

    run = project.run("--out", "out", cwd=project / "app", env={"TMPDIR": project.root}, expect=0)

    assert run.log("main/a") == "shared\nlanes.yaml\n"


def test_a_sandbox_has_only_its_files_and_an_empty_home(project):
    for name in ("fixture/a.txt", "fixture/deep/b.txt", "answers.txt", "notes/linked.txt"):
        project.write(name, name)
    (project / "fixture/link").symlink_to(project / "notes")
    project.jobs("""
        agent:
          workspace: sandbox
          files: [fixture]
          run: find . "$HOME" -mindepth 1 ! -type d | sort; git rev-parse 2>/dev/null || pwd > "$LANES_JOB_DIR/where"
          check: diff fixture/link/linked.txt "$LANES_ROOT/notes/linked.txt"
        typo: {workspace: sandbox, files: [fixture, fixtures], run: exit 0}
        token: {workspace: sandbox, files: [config], run: exit 0}
        leak: {workspace: sandbox, files: [outside], run: exit 0}
    """)
    (project / "outside").symlink_to("/bin/sh")
    (project / "config").symlink_to(".git/config")
    project.commit()

    run = project.run(expect=1)

    assert run.outcomes == {"main/agent": "passed", "main/typo": "error", "main/token": "error", "main/leak": "error"}
    assert run.log("main/agent").split() == ["./fixture/a.txt", "./fixture/deep/b.txt", "./fixture/link/linked.txt"]
    assert not {"lanes", "project", "agent"} & set(place_of(run, "main/agent").parts)
    assert "'fixtures' in 'files' matches no file" in run.job("main/typo")["reason"]
    assert "leads to no file of the project" in run.job("main/leak")["reason"]
