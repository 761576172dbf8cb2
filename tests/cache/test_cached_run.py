"""The cache through the real command. Each run has several jobs, of which a change must rerun only some."""

import os
import shutil
import sys
import zipfile

import pytest

from tests.cache.support import notes, rerun

SECRET = "correct-horse-battery"


TRUSTING = "defaults: {trust_inputs: true}"


def test_a_hit_restores_tests_log_and_artifacts_for_the_jobs_that_need_it(project):
    project.write("src/a.txt", "one")
    project.write(".gitignore", "count")
    project.write("t.xml", '<testsuite><testcase classname="c" name="t"/></testsuite>')
    project.jobs(
        """
        a:
          run: echo ran | tee -a count; cp t.xml "$LANES_JUNIT"; echo 'echo built' > tool; chmod +x tool
          inputs: [src]
          artifacts: [tool]
        b: {run: '"$LANES_NEEDS/a/tool"', needs: [a]}
        """,
        top="publish: {to: ../published}",
    )
    first = project.run(expect=0)
    assert notes(first) == "cache miss: no earlier pass"
    hit = project.run(expect=0)
    assert hit.outcomes == {"main/a": "cached", "main/b": "passed"}
    assert (project / "count").read_text() == "ran\n"
    assert (hit.log("main/a"), hit.log("main/b"), notes(hit)) == ("ran\n", "built\n", "")
    assert hit.result["tests"]["passed"] == 1
    assert hit.job("main/a")["artifacts"] == first.job("main/a")["artifacts"]
    assert 'name="t"' in (hit.folder / "junit.xml").read_text()
    with zipfile.ZipFile(project / f"../published/{hit.result['id']}/jobs/main-a.zip") as published:
        assert any(name.endswith("artifacts/tool") for name in published.namelist())


def test_each_kind_of_change_is_a_miss_that_names_it(project):
    for folder in ("content", "added", "removed", "mode", "same"):
        project.write(f"{folder}/kept", "1")
    project.write("removed/other", "1")
    project.write("bin/tool", "#!/bin/sh\n", executable=True)
    jobs = """
        content: {run: "true", inputs: content}
        added: {run: "true", inputs: added}
        removed: {run: "true", inputs: removed}
        mode: {run: "true", inputs: mode}
        command: {run: "echo ONE", inputs: same}
        variable: {run: "true", inputs: same, pass_env: FLAVOUR}
        argv: {run: [tool], inputs: same}
        wrapped: {run: [env, tool], inputs: same}
        script: {run: "true && tool", inputs: same}
        source: {run: "echo $FLAVOUR > made", artifacts: made, cache: false}
        artifact: {run: "true", inputs: same, needs: source}
        chain: {run: "true", inputs: same, needs: content}
        untouched: {run: 'test -n "$FLAVOUR"', inputs: same}
        """
    path = f"{project / 'bin'}:{os.environ['PATH']}"
    project.jobs(jobs, top=TRUSTING)
    project.run("-j1", expect=0, env={"PATH": path, "FLAVOUR": "mild"})

    before = (project / "content/kept").stat()
    os.utime(project.write("content/kept", "2"), ns=(before.st_atime_ns, before.st_mtime_ns))
    project.write("added/new", "")
    (project / "removed/other").unlink()
    (project / "mode/kept").chmod(0o755)
    os.utime(project / "same/kept", (1, 1))
    project.write("bin/tool", "#!/bin/sh\n:\n")
    project.jobs(jobs.replace("ONE", "TWO"), top=TRUSTING)
    run = project.run(expect=0, env={"PATH": path, "FLAVOUR": "hot"})
    assert {job["name"]: job["notes"] for job in run.result["jobs"] if job["outcome"] != "cached"} == {
        "content": ["cache miss: content/kept changed"],
        "added": ["cache miss: added/new is new"],
        "removed": ["cache miss: removed/other is gone"],
        "mode": ["cache miss: mode/kept changed"],
        "command": ["cache miss: the job's 'run' changed"],
        "variable": ["cache miss: $FLAVOUR changed"],
        "argv": ["cache miss: the program tool changed"],
        "wrapped": ["cache miss: the program tool changed"],
        "script": ["cache miss: the program tool changed"],
        "source": [],
        "artifact": ["cache miss: made from main/source changed"],
        "chain": ["cache miss: what main/content depends on changed"],
    }
    assert "content/kept changed" in run.stdout


def test_the_noxfile_and_a_patch_count_without_being_inputs(project):
    noxfile = "import nox\n@nox.session(python=False)\ndef check(session): pass\n"
    diff = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n"
    project.write("noxfile.py", noxfile)
    project.write("fix.diff", diff)
    project.write("a.txt", "old\n")
    project.write("pins.txt", "lib")
    project.jobs(
        """
        nox: {nox: check, inputs: a.txt}
        patched: {run: cat a.txt, inputs: a.txt, patches: [{diff: ./fix.diff}]}
        drifted: {run: "true", inputs: a.txt, patches: [{file: pins.txt, find: lib, to: other}]}
        """,
        top=TRUSTING,
    )
    project.commit()
    project.run(expect=0)
    assert rerun(project.run(expect=0)) == []
    project.write("noxfile.py", noxfile.replace("pass", "session.error()"))
    project.write("fix.diff", diff.replace("new", "newer"))
    project.write("pins.txt", "renamed")
    assert project.run(expect=1).outcomes == {"main/nox": "failed", "main/patched": "passed", "main/drifted": "error"}


def test_an_input_touched_during_the_job_is_never_stored(project):
    meddling = {
        "edited": "echo 2 > edited/a.txt",
        "undone": "cp -p undone/a.txt copy; echo 2 > undone/a.txt; cp -p copy undone/a.txt",
        "ghost": "echo 2 > ghost/b.txt; rm ghost/b.txt",
        "linked": "echo 2 > linked/link/b.txt; rm linked/link/b.txt",
        "swapped": "mv swapped away; mkdir swapped; rmdir swapped; mv away swapped",
    }
    if sys.platform != "linux":
        del meddling["ghost"], meddling["linked"], meddling["swapped"]
    harmless = "echo > tidy/x.tmp; rm tidy/x.tmp; mkdir -p tidy/__pycache__; date > tidy/__pycache__/x.txt"
    scripts = meddling | {"tidy": harmless}
    for name in scripts:
        project.write(f"{name}/a.txt", "1\n")
    project.write("elsewhere/a.txt", "")
    (project / "linked/link").symlink_to("../elsewhere")
    jobs = "".join(f"{name}: {{run: '{run}', inputs: '{name}/**/*.txt'}}\n" for name, run in scripts.items())
    project.jobs(jobs, top=TRUSTING)
    first = project.run(expect=0)
    assert "not cached: undone/a.txt changed while the job ran" in notes(first, "main/undone")
    project.write("edited/a.txt", "1\n")
    assert rerun(project.run(expect=0)) == sorted(meddling)


def test_the_whole_project_as_inputs_leaves_out_what_lanes_and_pytest_write(project):
    project.write("test_a.py", "def test_a(): pass")
    project.write(os.fsdecode(b"caf\xe9") if sys.platform == "linux" else "cafe", "")
    project.jobs("a: {run: [pytest], suite: pytest, inputs: '**'}")
    project.commit()
    assert notes(project.run("--out", "out", expect=0)) == "cache miss: no earlier pass"
    assert rerun(project.run("--out", "other", expect=0)) == []


def test_a_folder_that_once_held_a_run_counts_when_it_holds_something_else(project):
    project.jobs("a: {run: 'true', inputs: '**'}")
    project.run("--out", "out", expect=0)
    shutil.rmtree(project / "out")
    project.write("out/app.js", "")
    assert notes(project.run(expect=0)) == "cache miss: out/app.js is new"


def test_any_python_that_a_nox_session_may_name_counts(project):
    project.write("noxfile.py", "import nox\n@nox.session(python=False)\ndef check(session): pass\n")
    project.write("bin/python3.99", "#!/bin/sh\n", executable=True)
    project.jobs("job: {nox: check, inputs: noxfile.py, trust_inputs: true}")
    env = {"PATH": f"{project / 'bin'}:{os.environ['PATH']}"}
    project.run(expect=0, env=env)
    project.write("bin/python3.99", "#!/bin/sh\n# upgraded\n")
    assert project.run(expect=0, env=env).job("main/job")["notes"] == ["cache miss: the program bin/python3.99 changed"]


def test_a_program_named_through_a_variable_counts(project):
    project.write("a.txt", "")
    project.write("bin/tool", "#!/bin/sh\n", executable=True)
    project.jobs(
        """
        pwd: {run: '"$PWD"/bin/tool', inputs: a.txt}
        own: {run: '${TOOLS}/tool', env: {TOOLS: bin}, inputs: a.txt}
        home: {run: '~/bin/tool', inputs: a.txt}
        """,
        top=TRUSTING,
    )
    project.run(expect=0, env={"HOME": project.root})
    project.write("bin/tool", "#!/bin/sh\nexit 1\n")
    assert set(project.run(expect=1, env={"HOME": project.root}).outcomes.values()) == {"failed"}


def test_a_scripts_interpreter_counts_and_a_program_in_a_shell_argument_or_a_default(project):
    project.write("a.txt", "")
    (project / "bin").mkdir()
    shutil.copy(shutil.which("true"), project / "bin/engine")
    project.write("bin/direct", f"#!{project / 'bin/engine'}\n", executable=True)
    project.write("bin/by-env", "#!/usr/bin/env engine\n", executable=True)
    project.write("bin/@scope/tool", "#!/usr/bin/env engine\n", executable=True)
    project.jobs(
        """
        direct: {run: [direct], inputs: a.txt}
        env: {run: [by-env], inputs: a.txt}
        argument: {run: [sh, -c, engine --all], inputs: a.txt}
        default: {run: '${ENGINE:-engine}', inputs: a.txt}
        scoped: {run: bin/@scope/tool, inputs: a.txt}
        """,
        top=TRUSTING,
    )
    env = {"PATH": f"{project / 'bin'}:{os.environ['PATH']}"}
    project.run(expect=0, env=env)
    assert rerun(project.run(expect=0, env=env)) == []
    shutil.copy(shutil.which("false"), project / "bin/engine")
    assert set(project.run(expect=1, env=env).outcomes.values()) == {"failed"}


@pytest.mark.parametrize("flaky", [False, True])
def test_a_pass_on_what_a_needed_job_made_from_an_edited_input_is_no_hit_later(project, flaky):
    project.write("a.txt", "")
    project.write("source", "bad")
    project.write("edit", "")
    if flaky:
        project.write("stumble", "")
    project.jobs(
        """
        build:
          run: if rm stumble; then exit 1; fi; if rm edit; then echo good > source; fi; cp source built
          inputs: source
          retries: 1
        use: {run: grep good built, needs: build, inputs: a.txt}
        """,
        top=TRUSTING,
    )
    project.run(expect=0)
    project.write("source", "bad")
    assert project.run(expect=1).outcomes["main/use"] == "failed"


def test_a_change_counts_through_a_needed_job_without_inputs_and_in_the_mode_of_an_artifact(project):
    project.write("a.txt", "")
    project.write("schema", "1")
    project.jobs("""
        generate: {run: cp schema ../made, inputs: schema, trust_inputs: true}
        install: {run: 'rm -f tool; touch tool; test ! -e flag || chmod +x tool', needs: generate, artifacts: tool}
        use: {run: 'true', needs: install, inputs: a.txt, trust_inputs: true}
        """)
    project.run(expect=0)
    project.write("schema", "2")
    assert project.run(expect=0).job("main/use")["notes"] == ["cache miss: what main/generate depends on changed"]
    project.write("flag", "")
    assert project.run(expect=0).job("main/use")["notes"] == ["cache miss: tool from main/install changed"]


def test_only_a_clean_pass_is_stored(project):
    project.write("a.txt", "")
    project.jobs(
        """
        failed: {run: "false", inputs: a.txt, allow_failure: true}
        flaky: {run: "test -e tried || ! touch tried", inputs: a.txt, retries: 1}
        passed: {run: "true", inputs: a.txt}
        """,
        top=TRUSTING,
    )
    assert project.run(expect=0).outcomes["main/flaky"] == "flaky"
    assert rerun(project.run(expect=0)) == ["failed", "flaky"]


def test_no_cache_neither_reads_nor_writes_and_force_replaces_the_pass(project):
    project.write("a.txt", "")
    project.jobs("a: {run: test ! -e broken, inputs: a.txt, trust_inputs: true}")
    steps = [("--no-cache",), (), ("--no-cache",), ("--force",), ("--keep",), ()]
    assert [project.run(*flags).outcomes["main/a"] for flags in steps] == [*["passed"] * 5, "cached"]
    project.write("broken", "")
    assert [project.run(*flags).outcomes["main/a"] for flags in [("--force",), ()]] == ["failed", "failed"]


@pytest.mark.parametrize("flags", [(), ("--no-cache",)])
def test_a_glob_that_matches_nothing_is_an_error(project, flags):
    project.jobs("a: {run: touch ran, inputs: [lanes.yaml, 'scr/**']}")
    job = project.run(*flags, expect=1).job("main/a")
    assert job["outcome"] == "error"
    assert "'scr/**' in 'inputs' matches no file" in job["reason"]
    assert not (project / "ran").exists()


def test_a_secret_counts_but_is_never_stored(project):
    project.jobs("""
        a:
          run: echo "$TOKEN" | tee out.txt; ln -s "$PWD/out.txt" "$LANES_JOB_DIR/link"
          inputs: lanes.yaml
          secrets: TOKEN
        masked: {run: 'echo "$TOKEN" > kept.txt', cache: true, secrets: TOKEN, artifacts: kept.txt, serial: true}
        """)
    project.write(".gitignore", "out.txt")
    first = project.run(expect=0, env={"TOKEN": SECRET})
    assert "not cached: a secret was masked in kept.txt" in notes(first, "main/masked")
    assert rerun(project.run(expect=0, env={"TOKEN": SECRET})) == ["masked"]
    [entry] = (project / ".lanes/verdicts").rglob("*.zip")
    assert b"***" in entry.read_bytes()
    assert SECRET.encode() not in entry.read_bytes()
    assert "cache miss: $TOKEN changed" in notes(project.run(expect=0, env={"TOKEN": f"other-{SECRET}"}))


def test_a_damaged_entry_or_an_unusable_cache_changes_no_verdict(project):
    project.jobs("a: {run: test ! -e broken, inputs: lanes.yaml, trust_inputs: true}")
    project.run(expect=0)
    [entry] = (project / ".lanes/verdicts").rglob("*.zip")
    entry.write_bytes(entry.read_bytes()[:-30])
    project.write("broken", "")
    assert "damaged" in notes(project.run(expect=1))
    (project / "broken").unlink()
    entry.parent.rmdir()
    entry.parent.write_text("in the way")
    assert "not cached" in notes(project.run(expect=0))


def test_each_share_of_a_suite_has_its_own_pass_and_cached_shards_merge(project):
    project.write("tests/test_a.py", "".join(f"def test_{number}(): pass\n" for number in range(4)))
    project.jobs("a: {run: [pytest], suite: pytest, inputs: tests}")
    for outcome in ("passed", "cached"):
        for shard in (1, 2):
            run = project.run("--shard", f"{shard}/2", "--out", f"../{outcome}/{shard}", expect=0)
            assert run.outcomes == {"main/a": outcome}
    assert project.lanes("merge", "../cached", "--out", "../merged", expect=0).result["tests"]["passed"] == 4
    assert "its share of tests changed" in notes(project.run("--filter", "*test_1", expect=0))
    assert project.run(expect=0).result["tests"]["passed"] == 4


def test_a_run_of_hits_alone_does_not_look_for_containers(project):
    project.write("input", "")
    os.truncate(project.root / "input", 400_000_000)  # a quick job is not looked into either
    project.jobs("a: {run: 'true', inputs: input}")
    miss, hit = (project.run(expect=0, program=[sys.executable, "-X", "importtime", "-m", "lanes"]) for _ in range(2))
    assert hit.outcomes == {"main/a": "cached"}
    assert "lanes.executors.docker" in miss.stderr
    assert "lanes.executors.docker" not in hit.stderr


def test_the_slots_inherit_the_cache_and_a_run_without_cached_jobs_never_imports_it(bare):
    bare.jobs("""
        a: {run: 'true', cache: true}
        b: {run: 'true', cache: true}
        plain: {run: 'true'}
    """)
    bare.commit()
    program = [sys.executable, "-X", "importtime", "-m", "lanes"]
    assert bare.run("-j", "3", expect=0, program=program).stderr.count("lanes.cache.cached_run") == 1
    assert "lanes.cache" not in bare.run("main/plain", expect=0, program=program).stderr
