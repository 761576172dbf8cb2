"""Real runs, read by a strict parser."""

import signal
from collections import Counter

from tests.ci.teamcity.server import Build, junit_counts
from tests.report.mixed_project import FORGED, TOKEN, write_mixed_project
from tests.support import wait_until

TEAMCITY = {"TEAMCITY_VERSION": "2025.07"}


def test_a_parallel_run_and_its_merge_report_what_junit_xml_holds(project):
    write_mixed_project(project)
    run = project.run("-j", 4, env=TEAMCITY | {"TOKEN": TOKEN}, expect=1)
    build = Build(run.stdout)
    assert run.stderr == ""
    assert build.counts == junit_counts(run.folder / "junit.xml") == Counter(passed=13, failed=3, skipped=2)
    assert len({block["flowId"] for block in build.all("blockOpened")}) == 7
    assert [problem["description"].split(":")[0] for problem in build.all("buildProblem")] in (
        ["main/loud", "main/suite"],
        ["main/suite", "main/loud"],
    )
    assert "testMetadata" in build.tests["main/suite: test_mixed.test_flaky"]
    [(test, kind, path)] = build.attached
    assert (test, kind) == ("main/suite: test_mixed.test_fails", "image")
    assert build.artifacts[path].read_bytes() == b"picture"
    assert "lanes/report.html" in build.artifacts
    assert sorted(path.name for path in run.folder.iterdir()) == ["jobs", "junit.xml", "report.html", "result.json"]
    assert FORGED in build.text
    assert TOKEN not in run.stdout
    # teamcity-messages is installed beside pytest, and stayed quiet.
    assert "##teamcity[test" not in run.log("main/plain")

    merge = project.lanes("merge", run.folder, "--out", "merged", env=TEAMCITY, expect=1)
    assert Build(merge.stdout).counts == junit_counts(merge.folder / "junit.xml") == build.counts


def test_tests_and_output_show_while_a_job_runs_and_a_stop_closes_every_flow(project):
    project.write("test_slow.py", "import time\ndef test_quick(): pass\ndef test_slow(): time.sleep(600)\n")
    project.jobs("""
        tests: {run: [pytest, -p, "no:randomly"], suite: pytest}
        talker: {run: echo waiting; sleep 600}
        later: {run: "true", needs: talker}
    """)
    run = project.start("run", "-j", 2, env=TEAMCITY)
    wait_until(lambda: "testFinished name='test_slow.test_quick'" in run.stdout and "text='waiting'" in run.stdout)
    run.signal(signal.SIGTERM)
    run.wait(expect=128 + signal.SIGTERM)
    assert Build(run.stdout).counts == junit_counts(run.folder / "junit.xml")
