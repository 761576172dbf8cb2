import io
import random
import zipfile

import pytest

from lanes import events
from lanes.ci.teamcity.artifact_limits import ArtifactLimits
from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter
from lanes.results import Case
from lanes.secrets.scan_folder import UNSAFE
from tests.ci.teamcity.server import Build
from tests.report.replay import finished_job, finished_run, replay

REPORTS = {f"lanes/{name}" for name in ("report.html", "junit.xml", "result.json", "coverage.xml")}
SMALL = ArtifactLimits(max_count=60, max_bytes=50_000)


def job_with(folder, id, files, cases=()):
    job = finished_job(folder, id, cases, log=f"the log of {id}")
    (folder / job.dir / "artifacts").mkdir()
    for name, content in files.items():
        (folder / job.dir / "artifacts" / name).write_bytes(content)
    return job


def pictures(prefix, count):
    return {f"{prefix}-{number}.png": f"{prefix} {number}".encode() for number in range(count)}


def build_of(folder, jobs, during=(), **options):
    for name in ("report.html", "result.json", "coverage.xml"):
        (folder / name).write_text(name)
    stream = io.StringIO()
    replay(TeamCityReporter(stream, **options), finished_run(jobs), folder, during=during)
    return Build(stream.getvalue())


def zipped_files(build):
    """The content of each file in the published zips, by its path in the run folder."""
    files = {}
    for name, path in build.artifacts.items():
        if name.endswith(".zip"):
            prefix = (
                "" if name.startswith("lanes/archives/") else name.removeprefix("lanes/").removesuffix(".zip") + "/"
            )
            with zipfile.ZipFile(path) as archive:
                files |= {prefix + entry: archive.read(entry) for entry in archive.namelist()}
    return files


def job_files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("jobs/**/*") if path.is_file()}


def test_more_jobs_than_artifacts_share_zips(tmp_path):
    failing = job_with(tmp_path, "main/last", pictures("shot", 3), [Case(name="test_shot", status="failed")])
    jobs = [job_with(tmp_path, f"main/{number}", pictures("shot", 1)) for number in range(1100)]
    build = build_of(tmp_path, [*jobs, failing])
    assert len(build.artifacts) == 900
    assert set(build.artifacts) > REPORTS
    assert zipped_files(build) == job_files(tmp_path)
    assert [kind for test, kind, _ in build.attached if test == "main/last: test_shot"] == ["image"] * 3
    assert "574 of the images and videos are only in the zip files" in build.text


@pytest.mark.parametrize("seed", range(20))
def test_any_run_fits_the_limits_and_loses_nothing(tmp_path, seed):
    chance = random.Random(seed)
    jobs = []
    for number in range(chance.choice([1, 5, 30, 31, 70])):
        files, cases = {}, []
        for name in ("test_first", "test_second"):
            cases.append(Case(name=name, status=chance.choice(["passed"] * 4 + ["failed"])))
            files |= pictures(name, chance.choice([0, 0, 1, 2, 12]))
        if number % 30 == 0:
            files |= {f"test_first-{part}.mp4": chance.randbytes(30_000) for part in range(2)}
        jobs.append(job_with(tmp_path, f"main/{number}", files, cases))
    during = [events.RunStopping("SIGTERM", at_once=True)] if seed % 4 == 0 else []
    build = build_of(tmp_path, jobs, during, limits=SMALL)

    published, originals = build.artifacts, job_files(tmp_path)
    assert len(published) <= 54
    assert set(published) > REPORTS
    assert all(path.stat().st_size <= SMALL.max_bytes for name, path in published.items() if name not in REPORTS)
    assert zipped_files(build) == originals
    media = [content for name, content in originals.items() if "/artifacts/" in name]
    assert sorted(build.download(path) for _, _, path in build.attached) == sorted(media)
    assert all((kind == "artifact") == ("!/" in path) for _, kind, path in build.attached)
    # Each pair says whether the test failed, and whether its file is only in a zip.
    kinds = {("testFailed" in build.tests[test], kind == "artifact") for test, kind, _ in build.attached}
    assert not {(True, True), (False, False)} <= kinds
    assert len(published) == 54 or not any(only_zipped for _, only_zipped in kinds)


def test_a_failed_test_gets_its_picture_among_many_and_a_later_job_gets_one_too(tmp_path):
    cases = [Case(name="test_gallery", status="failed"), Case(name="test_zoom", status="failed")]
    flood = job_with(tmp_path, "main/flood", pictures("other", 1200) | pictures("test_zoom", 1), cases)
    later = job_with(tmp_path, "main/later", pictures("test_zoom", 1), cases)
    build = build_of(tmp_path, [flood, later])
    shown = [test for test, kind, _ in build.attached if kind == "image"]
    assert sorted(shown) == ["main/flood: test_gallery"] * 200 + ["main/flood: test_zoom", "main/later: test_zoom"]


def test_the_evidence_of_a_failure_is_published_before_the_run_ends(tmp_path):
    cases = [Case(name="test_good", status="passed"), Case(name="test_broken", status="failed")]
    job = job_with(tmp_path, "main/ui", pictures("test_good", 1) | pictures("test_broken", 1), cases)
    stream = io.StringIO()
    reporter = TeamCityReporter(stream)
    reporter.handle(events.RunStarted(finished_run([job, finished_job(tmp_path)]), tmp_path, tmp_path, 1, 2))
    reporter.handle(events.JobFinished(job))
    published = Build(stream.getvalue()).artifacts
    assert list(published) == [f"lanes/{job.dir}.zip", f"lanes/{job.dir}/artifacts/test_broken-0.png"]


def test_a_file_over_the_size_limit_goes_last_and_alone(tmp_path):
    video = random.Random(0).randbytes(60_000)
    job = job_with(tmp_path, "main/ui", {"long.mp4": video, "trace.txt": b"x" * 60_000})
    build = build_of(tmp_path, [job], limits=SMALL)
    *others, last = build.artifacts
    assert all(build.artifacts[name].stat().st_size <= SMALL.max_bytes for name in others)
    assert zipfile.ZipFile(build.artifacts[last]).namelist() == [f"{job.dir}/artifacts/long.mp4"]
    assert build.text.count("is larger than") == 1
    assert f"{last} is larger than" in build.text
    assert [build.download(path) for _, _, path in build.attached] == [video]


def test_the_reports_get_through_when_a_zip_cannot_be_written(tmp_path):
    jobs = [finished_job(tmp_path, f"main/{number}") for number in range(4)]
    result, stream = finished_run(jobs), io.StringIO()
    reporter = TeamCityReporter(stream, limits=ArtifactLimits(max_count=6))
    (tmp_path / "result.json").touch()
    reporter.handle(events.RunStarted(result, tmp_path, tmp_path, 1, 4))
    for job in jobs:
        reporter.handle(events.JobFinished(job))
        (tmp_path / jobs[0].dir / "output.log").unlink(missing_ok=True)
    with pytest.raises(FileNotFoundError):
        reporter.handle(events.RunFinished(result, tmp_path))
    assert list(Build(stream.getvalue()).artifacts) == ["lanes/archives/2.zip", "lanes/result.json"]


def test_a_folder_that_may_hold_secrets_stays_out_of_a_shared_zip(tmp_path):
    jobs = [job_with(tmp_path, f"main/{number}", {}) for number in range(40)]
    unsafe = job_with(tmp_path, "main/unsafe", {"screen.png": b"secret"})
    (tmp_path / unsafe.dir / UNSAFE).touch()
    build = build_of(tmp_path, [unsafe, *jobs], limits=SMALL)
    assert not [name for name in [*zipped_files(build), *build.artifacts] if "screen" in name]
    assert build.attached == []


def test_a_real_run_and_its_merge_stay_under_the_limit(project):
    project.jobs('ui: {run: "mkdir shots; for n in $(seq 1200); do echo $n > shots/$n.png; done", artifacts: [shots]}')
    run = project.run("--ci", "teamcity", expect=0)
    merge = project.lanes("merge", run.folder, "--out", "merged", "--ci", "teamcity", expect=0)
    for command in (run, merge):
        build = Build(command.stdout)
        assert 800 < len(build.artifacts) <= 900
        assert "lanes/report.html" in build.artifacts
        assert sum(name.endswith(".png") for name in zipped_files(build)) == 1200
