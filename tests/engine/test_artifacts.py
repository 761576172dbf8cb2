import hashlib
import os


def names(job):
    return [artifact["path"] for artifact in job["artifacts"]]


def test_only_files_that_the_job_wrote_are_kept(project):
    for name in ("stale", "rewritten"):
        project.write(f"out/{name}", "same")
    project.write("old", "copied")
    os.utime(project / "old", (0, 0))
    project.jobs("""
        a:
          artifacts: [out, "**/*.log"]
          run: |
            mkdir -p out/deep .hidden
            printf same > out/rewritten; cp -p old out/deep/old; touch top.log .hidden/x.log 'out/a b[1]'
        """)
    kept = names(project.run(expect=0).job("main/a"))
    assert kept == [".hidden/x.log", "out/a b[1]", "out/deep/old", "out/rewritten", "top.log"]


def test_a_glob_that_was_meant_from_cwd_gets_the_reason(project):
    project.write("web/index", "")
    project.jobs("a: {cwd: web, run: touch bundle, artifacts: bundle}")
    [note] = project.run(expect=0).job("main/a")["notes"]
    assert "not at cwd" in note


def test_nothing_is_read_from_outside_the_workspace(project):
    project.write("../outside/private", "private")
    project.write(".git/config", "token")
    project.jobs("""
        a:
          artifacts: out/**
          run: |
            mkdir out; cd out; echo real > real; mkfifo pipe
            ln -s real inside; ln -s ../../outside/private file; ln -s ../../outside folder; ln -s ../.git/config git
        """)
    job = project.run(expect=0).job("main/a")
    assert names(job) == ["out/inside", "out/real"]
    assert len(job["notes"]) == 4


def test_a_file_name_that_is_not_utf8_is_kept_and_handed_on(project):
    project.jobs("""
        a: {run: "touch caf$'\\\\xe9'.txt", artifacts: "*.txt"}
        b: {run: "test -e $LANES_NEEDS/a/caf$'\\\\xe9'.txt", needs: a}
        """)
    assert len(project.run(expect=0).job("main/b")["received"]) == 1


def test_each_cell_gets_the_same_bytes_and_a_gatherer_gets_a_folder_for_each(project):
    project.jobs("""
        build: {run: mkdir dist; echo wheel > dist/w, artifacts: dist/*}
        check:
          needs: build
          matrix: {v: [1, 2]}
          run: cp $LANES_NEEDS/build/dist/w seen; echo spoiled > $LANES_NEEDS/build/dist/w
          artifacts: seen
        gather: {run: cd $LANES_NEEDS; grep -r . check | sort, after: check}
        """)
    run = project.run(expect=0)
    wheel = {"path": "build/dist/w", "size": 6, "sha256": hashlib.sha256(b"wheel\n").hexdigest()}
    assert [run.job(f"main/check[v={v}]")["received"] for v in (1, 2)] == [[wheel], [wheel]]
    assert run.log("main/gather") == "check/v-1/seen:wheel\ncheck/v-2/seen:wheel\n"


def test_junit_may_lie_behind_a_link_to_the_outside_and_an_artifact_may_not(project):
    project.write("../outside/earlier", "")
    (project / "testlogs").symlink_to("../outside")
    project.jobs("""
        a:
          run: echo '<testsuite><testcase/></testsuite>' > testlogs/test.xml
          junit: testlogs/**/test.xml
          artifacts: testlogs/*.xml
        """)
    job = project.run(expect=0).job("main/a")
    assert (job["tests"]["passed"], names(job)) == (1, [])
