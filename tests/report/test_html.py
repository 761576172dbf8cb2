import io
import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from lanes.ci.teamcity.artifact_limits import ArtifactLimits
from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter
from lanes.junit.reader import read_cases as read_cases
from lanes.report.html import page as html_page
from lanes.report.html import write_html
from lanes.report.html.case_rows import case_batches
from lanes.report.sanitize import one_line
from lanes.results import Artifact, Audit, Case, FileCoverage, HungTest
from lanes.secrets.scan_folder import UNSAFE
from tests.ci.teamcity.server import Build
from tests.report.awkward import awkward_texts
from tests.report.replay import replay
from tests.report.samples import COVERAGE, HOSTILE, STARTED, job_in, png, run_of
from tests.support import REPOSITORY


def passing(number):
    return (Case(classname="tests.test_a", name=f"test_{n}", status="passed", seconds=n / 100) for n in range(number))


def failing(name, message="assert 3 == 4"):
    return Case(classname="tests.test_a", name=name, status="failed", message=message, details="the traceback")


def test_a_real_failed_run_is_searched_by_keyboard(project, visit):
    project.jobs("""
        unit: {run: 'pytest --junitxml "$LANES_JUNIT"'}
        lint: {run: "true"}
        """)
    project.write(
        "test_sums.py",
        """
        import pytest
        @pytest.mark.parametrize("n", range(30))
        def test_sum(n): assert n < 0, f"wrong sum number {n}"
        """,
    )
    page = visit(project.run(expect=1).folder)
    expect(page.get_by_role("heading", level=1)).to_have_text("1 of 2 jobs did not pass")
    expect(page.get_by_text("wrong sum number 27")).to_have_count(0)
    page.keyboard.press("/")
    page.keyboard.type("test_sums.py::test_sum[27]")
    expect(page.locator("#failures .message")).to_contain_text("wrong sum number 27")
    expect(page.locator("#tests .test")).to_have_count(1)


def test_reused_tests_have_a_badge_and_a_filter(tmp_path, show):
    reused = [replace(case, reused=True) for case in passing(2)]
    reused.append(Case(name="test_skipped", status="skipped", message="no network", reused=True))
    page = show(job_in(tmp_path, "main/unit", "failed", cases=[*reused, failing("test_new")]))

    expect(page.locator("header")).to_contain_text("(3 reused)")
    expect(page.locator("#timeline")).to_contain_text("4 tests (3 reused)")
    page.get_by_role("button", name="reused 3").click()
    expect(page.locator("#tests .test")).to_have_count(3)
    expect(page.locator("#tests .test .reused")).to_have_count(3)
    page.get_by_role("button", name="ran now 1").click()
    expect(page.locator("#tests .test")).to_contain_text("test_new")
    expect(page.locator("#tests .test .reused")).to_have_count(0)


def test_failures_come_first_with_their_log_and_rerun_command(tmp_path, show):
    page = show(
        job_in(tmp_path, "main/fine"),
        job_in(tmp_path, "main/tolerated", "failed", allow_failure=True),
        job_in(
            tmp_path, "main/build", "error", reason="cc is missing", log="x\n" * 9999 + "\x1b[31mend", rerun="again"
        ),
        problems=["shard 2/3 is missing"],
        audit=Audit(missing=["test_lost"]),
    )
    expect(page.locator("section").first).to_have_id("failures")
    cards = page.locator("#failures .card[data-outcome]")
    expect(cards).to_contain_text(["shard 2/3 is missing", "test_lost", "cc is missing", "allowed to fail"])
    assert cards.nth(2).locator(".log").text_content().endswith("x\nend")
    expect(cards.nth(2).locator(".command code")).to_have_text("again")
    expect(page.get_by_role("link", name="output.log")).to_have_attribute("href", "./jobs/main-build/output.log")


def test_hostile_text_stays_text_everywhere(tmp_path, show):
    case = Case(name=HOSTILE, status="failed", message=HOSTILE, details=HOSTILE, output=HOSTILE, file=HOSTILE)
    texts = {"reason": HOSTILE, "log": HOSTILE, "notes": [HOSTILE], "rerun": HOSTILE, "matrix": {HOSTILE: HOSTILE}}
    job = job_in(tmp_path, f"main/{HOSTILE}", "failed", cases=[case], artifacts={'a"><img src=x>#.txt': b"x"}, **texts)
    sibling = job_in(tmp_path, "main/other", name=job.name, matrix={HOSTILE: "__proto__"}, cases=passing(1))
    page = show(job, sibling, problems=[HOSTILE], notes=[HOSTILE], audit=Audit(missing=[HOSTILE]))
    expect(page.locator("#failures .message")).to_have_text(HOSTILE)
    expect(page.locator("#compatibility")).to_contain_text(HOSTILE)
    expect(page.locator("#artifacts a").first).to_have_attribute(
        "href", f"./{job.dir}/artifacts/a%22%3E%3Cimg%20src%3Dx%3E%23.txt"
    )
    expect(page.locator("img")).to_have_count(0)


def test_the_timeline_places_each_job_and_a_grid_cell_leads_to_its_job(tmp_path, show):
    page = show(
        job_in(tmp_path, "compat/x[v=1]", matrix={"v": "1"}, seconds=0.5, log="from the first cell"),
        job_in(tmp_path, "compat/x[v=2]", "failed", matrix={"v": "2"}, started=STARTED + 0.5, seconds=30.0),
    )
    bars = page.locator(".bar").evaluate_all("bars => bars.map(bar => [bar.style.left, bar.style.width])")
    assert bars == [["0%", "25%"], ["25%", "75%"]]  # summed shards end with the run, after two seconds
    page.locator("#compatibility").get_by_role("link", name="passed").press("Enter")
    expect(page.get_by_text("from the first cell")).to_be_visible()
    page.go_back()
    expect(page.locator(".job")).to_have_count(2)


def test_a_jobs_address_opens_it_among_jobs_of_like_names(tmp_path, show):
    page = show(job_in(tmp_path, "main/unit", log="its own log"), job_in(tmp_path, "main/unit-slow"))
    page.goto(f"{page.url}#job=main/unit")
    expect(page.get_by_text("its own log")).to_be_visible(timeout=5000)


def test_a_narrow_screen_leaves_room_for_each_name_and_says_what_may_fail(tmp_path, show):
    job = job_in(tmp_path, "main/agent", "inconclusive", reason="its transcript is unfinished " * 3, allow_failure=True)
    summary = {"format": "codex", "outcome": "incomplete", "final_text": None, "total": 0, "calls": []}
    (tmp_path / job.dir / "calls.json").write_text(json.dumps(summary))
    page = show(job)
    page.set_viewport_size({"width": 360, "height": 800})
    heights = page.locator("summary > .name").evaluate_all("names => names.map(name => name.offsetHeight)")
    assert [height < 30 for height in heights] == [True] * 3
    assert page.locator("#failures").get_by_text("allowed to fail").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_pictures_are_embedded_and_artifacts_have_their_digest(tmp_path, tmp_path_factory, show):
    job = job_in(tmp_path, "main/ui", "failed", artifacts={"shot.PNG": png(7, 5)})
    outside = tmp_path_factory.mktemp("outside") / "private.png"
    outside.write_bytes(png(9, 9))
    (tmp_path / job.dir / "artifacts/link.png").symlink_to(outside)
    job.artifacts.append(Artifact(path="link.png", size=1, sha256="0"))
    page = show(job)
    expect(page.locator("img")).to_have_js_property("naturalWidth", 7)
    expect(page.locator("#artifacts")).to_contain_text(job.artifacts[0].sha256)


def test_a_real_trajectory_shows_its_assertions_calls_and_results(project, visit):
    project.write("recorded.jsonl", (REPOSITORY / "examples/trajectory/recorded.jsonl").read_text())
    for name, tool_name in (("kept", "read_note"), ("broken", "delete_note")):
        project.write(f"{name}.yaml", f"name: {name} rule\ntrajectory: [{{type: presence, tools: [{tool_name}]}}]")
    project.jobs("""
        good: {assertions: {path: kept.yaml, transcript: recorded.jsonl}}
        poor: {assertions: {path: broken.yaml, transcript: recorded.jsonl}}
        """)
    first = visit(project.run(expect=1).folder).locator("#trajectories .transcript").first
    expect(first).to_contain_text("broken rule")
    expect(first.locator(".call")).to_contain_text(["read_note", "write_note"])
    first.locator(".call > summary").first.press("Enter")
    expect(first.locator(".call-result").first).to_contain_text("milk")


def test_a_call_stays_text_and_a_damaged_summary_is_left_out(tmp_path, show):
    job, damaged = job_in(tmp_path, "trajectory/live"), job_in(tmp_path, "trajectory/damaged")
    calls = [{"name": "rename", "status": "error", "arguments": HOSTILE}]
    summary = {"format": "x", "outcome": "success", "final_text": "All done.", "total": 1, "calls": calls}
    (tmp_path / job.dir / "calls.json").write_text(json.dumps(summary))
    (tmp_path / damaged.dir / "calls.json").write_text('{"calls": 1}')
    page = show(job, damaged)
    expect(page.locator(".call")).to_have_text(f"1rename {HOSTILE}error")
    expect(page.get_by_text("All done.")).to_be_visible()


def test_any_of_many_tests_can_be_found_while_few_are_drawn(tmp_path, show):
    page = show(job_in(tmp_path, "main/unit", "failed", cases=[*passing(20_000), failing("test_last")]))
    rows = page.locator("#tests .test")
    expect(rows).to_have_count(15)
    expect(rows.first).to_contain_text("test_last")
    page.get_by_role("button", name="slowest first").press("Enter")
    expect(rows.first).to_contain_text("test_19999")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(rows).to_have_count(45)
    page.get_by_role("searchbox").fill("TEST_12345")
    expect(rows).to_have_count(1)
    page.get_by_role("searchbox").fill("no such thing")
    expect(page.get_by_role("status")).to_contain_text("Nothing matches")


def test_a_stopped_run_out_of_time_keeps_its_failures_and_says_what_it_lacks(tmp_path, show, monkeypatch):
    monkeypatch.setattr(html_page, "SECONDS_FOR_TESTS_WHEN_STOPPED", 0)
    page = show(job_in(tmp_path, "main/unit", "failed", cases=[*passing(50), failing("test_last")]), signal=15)
    expect(page.locator("#failures .message")).to_have_text("assert 3 == 4")
    expect(page.locator("header")).to_contain_text("50 tests could not be listed")


def test_the_theme_follows_the_system_until_it_is_switched(show):
    page = show()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_role("button", name="Light / dark").press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_the_page_stays_small_whatever_the_failures_say(tmp_path):
    cases = (failing(f"test_{number}", message=f"{'x' * 30_000} end {number}") for number in range(1000))
    write_html(run_of(job_in(tmp_path, "main/unit", "failed", cases=cases, log="y" * 5_000_000)), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 3_000_000
    assert "end 999" in page


def test_an_unreadable_junit_file_costs_only_its_list_of_passes(tmp_path):
    job = job_in(tmp_path, "main/unit", "failed", cases=[failing("test_kept")])
    (tmp_path / job.dir / "junit.xml").unlink()
    write_html(run_of(job), tmp_path)
    assert '["tests.test_a.test_kept","failed"' in (tmp_path / "report.html").read_text()


def test_the_rows_are_the_cases_that_the_parser_reads(tmp_path):
    chance = random.Random(7)
    texts = [*awkward_texts(40), *["plain"] * 200, "", '<testcase name="forged"/>\n']
    cases = [
        Case(
            classname=chance.choice(texts),
            name=chance.choice(texts),
            id=chance.choice(["", f"test_a.py::test_{number}"]),
            status=chance.choice(["passed"] * 9 + ["skipped"]),
            seconds=chance.choice([None, 0, 12, chance.random()]),
            file=chance.choice(["", "test_a.py"]),
            output=chance.choice([""] * 9 + texts[-1:]),
            reused=chance.random() < 0.5,
        )
        for number in range(5000)
    ]
    job = job_in(tmp_path, "main/unit", cases=cases)
    rows = Counter(row[:4] for _, batch in case_batches([job], tmp_path, 600) for row in batch)
    assert rows == Counter(
        (one_line(case.title, 1000), case.status, case.seconds and round(case.seconds, 3), case.reused)
        for case in read_cases(tmp_path / job.dir / "junit.xml")
    )


@pytest.mark.parametrize("marked", [".", "shard-1-of-2"])
def test_a_folder_that_may_hold_secrets_gives_only_its_log(tmp_path, marked):
    job = job_in(tmp_path, "main/unit", "error", log="the log", artifacts={"shot.svg": b"hunter2"})
    for name in ("patch.diff", "transcript.txt", "hunter2.txt"):
        (tmp_path / job.dir / name).write_text("hunter2")
    (tmp_path / job.dir / marked).mkdir(exist_ok=True)
    (tmp_path / job.dir / marked / UNSAFE).touch()
    write_html(run_of(job), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "the log" in page
    assert "hunter2" not in page
    assert ";base64," not in page


def test_many_files_do_not_crowd_out_the_log(tmp_path):
    job = job_in(tmp_path, "main/unit", "failed", log="the last words")
    for number in range(100):
        (tmp_path / job.dir / f"{number}.txt").write_text("x")
    write_html(run_of(job), tmp_path)
    assert "the last words" in (tmp_path / "report.html").read_text()


def test_on_teamcity_the_links_lead_into_the_published_zips(tmp_path, visit):
    result, stream = run_of(job_in(tmp_path, "main/unit", "failed", log="x")), io.StringIO()
    write_html(result, tmp_path)
    replay(TeamCityReporter(stream), result, tmp_path)
    published = Build(stream.getvalue()).artifacts
    link = visit(published["lanes/report.html"].parent).get_by_role("link", name="output.log")
    expect(link).to_have_attribute("href", "./jobs/main-unit.zip!/output.log")
    assert "lanes/jobs/main-unit.zip" in published


@pytest.mark.parametrize("job_count", [1, 12])
def test_on_teamcity_the_links_also_lead_into_shared_and_overflow_zips(tmp_path, visit, job_count):
    job = job_in(tmp_path, "main/unit", "failed", log="x")
    (tmp_path / job.dir / "large.txt").write_text("y" * 5000)
    others = [job_in(tmp_path, f"main/other{number}", "passed", log="z") for number in range(1, job_count)]
    result, stream = run_of(job, *others), io.StringIO()
    write_html(result, tmp_path)
    replay(TeamCityReporter(stream, limits=ArtifactLimits(max_count=20, max_bytes=4000)), result, tmp_path)
    build = Build(stream.getvalue())
    page = visit(build.artifacts["lanes/report.html"].parent)
    for name in ("output.log", "large.txt"):
        href = page.get_by_role("link", name=name).first.get_attribute("href")
        assert build.download(f"lanes/{href.removeprefix('./')}") == (tmp_path / job.dir / name).read_bytes()


def test_failures_are_grouped_by_cause_and_one_cause_does_not_use_up_the_page(show, tmp_path):
    flood = [Case(name=f"test_{n}", status="error", message="db is down", output="x" * 20_000) for n in range(500)]
    jobs = [job_in(tmp_path, f"main/{cell}", "failed", cases=[*flood, failing(f"test_{cell}")]) for cell in "ab"]
    page = show(*jobs)
    rows = page.locator("#failures .row.cause > summary")
    expect(rows).to_contain_text(["1,000 tests in 2 jobs", "500 tests", "500 tests"])
    expect(page.locator("#failures .row.test")).to_contain_text(["the traceback"] * 2)
    page.get_by_label("Search").fill("test_499")
    expect(rows).to_contain_text(["2 tests in 2 jobs"])


def test_a_hung_test_and_a_green_jobs_note_are_shown_without_a_click(show, tmp_path):
    hung = HungTest(id=HOSTILE, file="t.py", line=3, stack=["t.py:3 in wait"], dump="dumps/pytest-1.txt")
    stuck = job_in(tmp_path, "main/stuck", "inconclusive", hung_tests=[hung])
    (tmp_path / stuck.dir / "dumps").mkdir()
    (tmp_path / stuck.dir / hung.dump).write_text("stacks")
    page = show(stuck, job_in(tmp_path, "main/green", notes=["Its environment was rebuilt."]))
    expect(page.locator("header")).to_contain_text("main/green: Its environment was rebuilt.")
    expect(page.locator("#failures")).to_contain_text(f"{HOSTILE}t.py:3t.py:3 in wait")
    link = page.get_by_role("link", name="The stacks of all threads")
    assert (tmp_path / link.get_attribute("href")).read_text() == "stacks"


def test_coverage_is_listed_by_file_and_can_be_sorted(show):
    page = show(coverage=COVERAGE, outcome="failed", exit_code=1)
    expect(page.locator("h1")).to_have_text("Coverage is below its threshold")
    paths = page.locator("#coverage td:first-child")
    expect(paths).to_have_text(["src/worst.py", "src/almost.py", "src/all.py"])
    page.get_by_role("button", name="most statements").click()
    expect(paths).to_have_text(["src/almost.py", "src/worst.py", "src/all.py"])


def test_the_best_covered_files_are_left_out_of_a_page_that_is_full(show, tmp_path):
    files = [FileCoverage(path=f"{n}.py", percent=n % 100, statements=9, missing="1, " * 999) for n in range(5000)]
    page = show(coverage=replace(COVERAGE, files=files))
    expect(page.locator("#coverage")).to_contain_text("more files")
    expect(page.locator("#coverage td").first).to_have_text("0.py")
    assert (tmp_path / "report.html").stat().st_size < 2_500_000
