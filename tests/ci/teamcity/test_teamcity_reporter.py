import io
import zipfile

import pytest

from lanes import events
from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter
from lanes.results import Artifact, Case
from tests.ci.teamcity.server import Build, junit_counts
from tests.report.awkward import awkward_texts
from tests.report.replay import finished_job, finished_run, replay


def build_of(result, folder, during=(), for_merge=False):
    stream = io.StringIO()
    replay(TeamCityReporter(stream, for_merge), result, folder, during=during)
    return Build(stream.getvalue())


def with_files(job, folder, *paths):
    for path in paths:
        file = folder / job.dir / "artifacts" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(path)
        job.artifacts.append(Artifact(path=path, size=len(path), sha256=""))
    return job


def test_awkward_names_messages_and_output_stay_text(tmp_path):
    texts = list(dict.fromkeys(awkward_texts(40)))
    jobs = [
        finished_job(tmp_path, text, [Case(name=text, status="failed", message=text, details=text)], text, reason=text)
        for text in texts
    ]
    early = [events.TestFinished(job.id, job.failures[0]) for job in jobs[::2]]
    build = build_of(finished_run(jobs, problems=texts[:5]), tmp_path, early)
    assert build.counts == junit_counts(tmp_path / "junit.xml") == {"failed": len(texts) + 5}
    assert [block["name"] for block in build.all("blockOpened")] == texts
    assert len(build.all("buildProblem")) == len(texts) + 5
    assert build.tests["😀: 😀"]["testFailed"]["message"] == "😀"


def test_tests_of_one_name_stay_apart_whichever_was_reported_early(tmp_path):
    cases = [Case(name="same", status=status) for status in ("failed", "passed", "passed")]
    job = finished_job(tmp_path, cases=[*cases, Case(name="same #2", status="skipped")])
    build = build_of(finished_run([job]), tmp_path, [events.TestFinished(job.id, cases[1])])
    assert build.counts == {"failed": 1, "passed": 2, "skipped": 1}


def test_a_flaky_test_passes_once_and_keeps_its_failure(tmp_path):
    flaky = Case(name="racy", status="passed", flaky=True, message="lost the race", seconds=1.2346)
    build = build_of(finished_run([finished_job(tmp_path, cases=[flaky], outcome="flaky")]), tmp_path)
    assert build.counts == {"passed": 1}
    assert build.tests["main/unit: racy"]["testMetadata"]["value"] == "lost the race"
    assert build.all("testFinished")[0]["duration"] == "1235"
    assert {"key": "lanes.tests.flaky", "value": "1"} in build.all("buildStatisticValue")
    assert not build.all("buildProblem")


def test_an_allowed_failure_is_no_build_problem(tmp_path):
    jobs = [
        finished_job(tmp_path, "main/may", outcome="failed", allow_failure=True),
        finished_job(tmp_path, "main/must", outcome="failed", reason="exit code 3 " * 1000),
    ]
    [problem] = build_of(finished_run(jobs), tmp_path).all("buildProblem")
    assert problem["description"].startswith("main/must: failed: exit code 3")


def test_each_picture_goes_to_the_test_with_the_best_claim(tmp_path):
    cases = [
        Case(name="test_first", status="failed"),
        Case(name="test_login", status="failed"),
        Case(name="test_login_twice", status="passed"),
        Case(name="test_named", status="passed", output="[[ATTACHMENT|/work/out/test_login.png]]"),
    ]
    files = ["out/test_login.png", "out/test-login-twice/run.webm", "a, b.PNG", "notes.txt"]
    job = with_files(finished_job(tmp_path, cases=cases), tmp_path, *files)
    build = build_of(finished_run([job]), tmp_path)
    folder = f"lanes/{job.dir}/artifacts"
    assert sorted(build.attached) == [
        ("main/unit: test_first", "image", f"{folder}/a, b.PNG"),
        ("main/unit: test_login_twice", "video", f"{folder}/out/test-login-twice/run.webm"),
        ("main/unit: test_named", "image", f"{folder}/out/test_login.png"),
    ]
    assert {path for _, _, path in build.attached} < set(build.artifacts)
    assert "artifacts/notes.txt" in zipfile.ZipFile(build.artifacts[f"lanes/{job.dir}.zip"]).namelist()


def test_a_run_folder_that_would_break_a_rule_is_published_from_elsewhere(tmp_path):
    folder = tmp_path / "a, b => c"
    job = finished_job(folder, log="hello")
    assert set(build_of(finished_run([job]), folder).artifacts) == {f"lanes/{job.dir}.zip", "lanes/junit.xml"}


def test_after_a_stop_the_reports_are_published_first(tmp_path):
    job = finished_job(tmp_path, log="hello", outcome="cancelled")
    build = build_of(finished_run([job]), tmp_path, [events.RunStopping("SIGTERM", at_once=True)])
    assert list(build.artifacts) == ["lanes/junit.xml", f"lanes/{job.dir}.zip"]


def test_a_part_of_a_pipeline_leaves_its_tests_to_the_merge(tmp_path):
    job = finished_job(tmp_path, cases=[Case(name="broken", status="failed")], log="hello")
    build = build_of(finished_run([job]), tmp_path, [events.TestFinished(job.id, job.failures[0])], for_merge=True)
    assert (build.tests, build.artifacts, build.all("buildStatisticValue")) == ({}, {}, [])
    assert len(build.all("buildProblem")) == 1
    assert "hello" in build.text
    assert "broken" in build.text


def test_lost_output_is_an_error(tmp_path):
    class Full(io.StringIO):
        def flush(self):
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        replay(TeamCityReporter(Full()), finished_run([finished_job(tmp_path)]), tmp_path)
