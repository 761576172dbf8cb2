"""What a finished run shows of its coverage, notes and hung tests, in the terminal and on both CI servers."""

import io
import tempfile

import pytest
from msgspec.structs import replace

from lanes.ci.github.annotations import build_annotations
from lanes.ci.github.step_summary import render_summary
from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter
from lanes.junit.reader import read_cases
from lanes.report.terminal.terminal_reporter import TerminalReporter
from lanes.results import Case, HungTest
from tests.ci.teamcity.server import Build
from tests.report.replay import finished_job, finished_run, replay
from tests.report.samples import COVERAGE


def output_of(reporter, result, folder):
    stream = io.StringIO()
    replay(reporter(stream), result, folder)
    return stream.getvalue()


@pytest.fixture(params=["terminal", "github", "teamcity"])
def shown(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def show(result):
        if request.param == "github":
            return render_summary(result, tmp_path, 100_000)
        if request.param == "terminal":
            return output_of(TerminalReporter, result, tmp_path)
        messages = Build(output_of(TeamCityReporter, result, tmp_path)).messages
        return "\n".join(values["text"] for kind, values in messages if kind == "message")

    return show


def test_a_missed_threshold_is_shown_with_the_least_covered_files(tmp_path, shown):
    text = shown(finished_run([finished_job(tmp_path)], coverage=COVERAGE, outcome="failed", exit_code=1))
    assert "Coverage is 75%, and fail_under asks for 90%." in text
    assert "80 of 100 statements, 10 of 20 branches" in text
    assert text.index("src/worst.py") < text.index("src/almost.py")
    assert "99%" in text
    assert "src/all.py" not in text


def test_partial_coverage_says_why_it_is_not_judged(tmp_path, shown):
    coverage = replace(COVERAGE, verdict="not judged", partial="the run is narrowed")
    text = shown(finished_run([finished_job(tmp_path)], coverage=coverage))
    assert "fail_under 90 is not judged, because the run is narrowed" in text
    assert "asks for" not in text


@pytest.mark.parametrize("partial", ["", "the run is narrowed"])
def test_teamcity_charts_only_the_coverage_of_a_whole_run(tmp_path, monkeypatch, partial):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = finished_run([finished_job(tmp_path)], coverage=replace(COVERAGE, partial=partial))
    messages = Build(output_of(TeamCityReporter, result, tmp_path)).messages
    found = {values["key"]: float(values["value"]) for _, values in messages if "overage" in values.get("key", "")}
    lines = {"CodeCoverageAbsLCovered": 80, "CodeCoverageAbsLTotal": 100, "CodeCoverageL": 80}
    branches = {"CodeCoverageAbsRCovered": 10, "CodeCoverageAbsRTotal": 20, "CodeCoverageR": 50}
    assert found == ({} if partial else {"lanes.coverage.percent": 75, **lines, **branches})


def test_a_missed_threshold_is_red_for_tools_that_read_no_text(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = finished_run([finished_job(tmp_path)], coverage=COVERAGE, outcome="failed", exit_code=1)
    assert "buildProblem" in dict(Build(output_of(TeamCityReporter, result, tmp_path)).messages)
    assert [case.name for case in read_cases(tmp_path / "junit.xml") if case.status != "passed"] == ["coverage"]
    assert [note.title for note in build_annotations(result, tmp_path, tmp_path, tmp_path)] == ["Coverage"]


def test_the_notes_of_a_green_matrix_take_a_few_lines(tmp_path, shown):
    jobs = [
        finished_job(tmp_path, f"main/t-3.{n}", notes=[f"Rebuilt for Python 3.{n}.", "Offline."]) for n in range(25)
    ]
    jobs.append(finished_job(tmp_path, "main/docs", notes=["Rebuilt for sphinx."]))
    text = shown(finished_run(jobs))
    assert [text.count(words) for words in ("Rebuilt for Python", "Offline.", "Rebuilt for sphinx.")] == [1, 1, 1]
    assert "a similar note for 24 more jobs" in text


def test_a_hung_test_is_shown_with_the_end_of_its_stack(tmp_path, shown):
    hung = HungTest(id="t.py::test_waits", file="t.py", line=3, stack=[f"t.py:{n} in f{n}" for n in range(30)])
    text = shown(finished_run([finished_job(tmp_path, outcome="inconclusive", hung_tests=[hung])]))
    assert "t.py::test_waits" in text
    assert "22 outer frames" in text
    assert "t.py:29 in f29" in text


def test_github_gets_one_annotation_for_each_cause(tmp_path):
    flood = [Case(name=f"test_{n}", status="error", message="db is down") for n in range(50)]
    bugs = [Case(name=f"test_bug_{n}", status="failed", message="assert 0") for n in range(30)]
    result = finished_run([finished_job(tmp_path, f"main/{cell}", [*flood, *bugs]) for cell in "ab"])
    annotations = build_annotations(result, tmp_path, tmp_path, tmp_path)
    assert len(annotations) == 31
    assert annotations[0].message == "db is down\n\n100 tests in main/a, main/b have this cause."
