import io
import re
import subprocess
import sys

import pyte
import pytest

from lanes import events
from lanes.report.terminal import plain_screen
from lanes.report.terminal.terminal_reporter import TerminalReporter
from lanes.results import Audit, Case
from tests.report.samples import job_in, run_of

FAILING = Case(classname="tests.test_a", name="test_sum", status="failed", message="assert 3 == 4", file="a.py", line=7)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return Terminal()


def start(stream, folder, run, runnable=2):
    reporter = TerminalReporter(stream)
    reporter.handle(events.RunStarted(run, folder, folder, slots=2, runnable=runnable))
    for job in run.jobs:
        if job.started:
            reporter.handle(events.JobStarted(job.id, folder / job.dir / "output.log"))
    return reporter


def played(folder, run, stream=None, runnable=2):
    stream = stream or io.StringIO()
    reporter = start(stream, folder, run, runnable)
    for event in (events.Tick(), *map(events.JobFinished, run.jobs), events.RunFinished(run, folder)):
        reporter.handle(event)
    return stream.getvalue()


def test_a_failure_shows_its_cause_tests_log_and_rerun_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lint = job_in(tmp_path, "main/lint", log="chatter\n")
    unit = job_in(
        tmp_path,
        "main/unit",
        "failed",
        reason="1 test failed",
        cases=[FAILING],
        log="boom\n",
        rerun="lanes run main/unit",
    )
    assert played(tmp_path, run_of(lint, unit)).splitlines() == [
        "lanes    2 jobs, 2 at a time",
        "passed   main/lint  1s",
        "failed   main/unit  1s, 1 failed",
        "         1 test failed",
        "         x tests.test_a.test_sum  a.py:7",
        "             assert 3 == 4",
        "         | boom",
        "         log: jobs/main-unit/output.log",
        "         rerun: lanes run main/unit",
        "",
        "failed   main/unit: 1 test failed",
        "",
        "jobs     1 passed, 1 failed",
        "tests    1 failed  1 in all",
        "report   report.html",
        "FAILED   in 2s  exit code 1",
    ]


def test_the_summary_explains_what_did_not_run_and_what_is_wrong_with_the_run(tmp_path):
    run = run_of(
        job_in(tmp_path, "main/a", notes=["it passed alone"]),
        job_in(tmp_path, "main/b", "skipped", reason="runs only on macos", started=None),
        job_in(tmp_path, "main/c", "skipped", reason="runs only on macos", started=None),
        job_in(tmp_path, "main/d", "failed", reason="exit code 1", allow_failure=True),
        problems=["shard 2/3 is missing"],
        audit=Audit(missing=["t1", "t2"], duplicated=["t3"]),
    )
    assert played(tmp_path, run).split("\n\n")[1].splitlines() == [
        "skipped  main/b, main/c: runs only on macos",
        "note     main/a: it passed alone",
        "failed   main/d: exit code 1  allowed to fail",
        "audit    2 tests did not report: t1, t2",
        "audit    1 test ran more than once: t3",
        "problem  shard 2/3 is missing",
    ]


def test_matrix_cells_make_a_grid(tmp_path):
    passing = Case(classname="tests.test_a", name="test_sum", status="passed")
    old = job_in(tmp_path, "compat/x[v=1.0]", matrix={"v": "1.0"}, cases=[passing])
    new = job_in(tmp_path, "compat/x[v=2]", "failed", matrix={"v": "2"}, cases=[FAILING])
    assert played(tmp_path, run_of(old, new)).split("\n\n")[1].splitlines() == [
        "grid     compat/x",
        "         v    outcome",
        "         1.0  passed",
        "         2    failed",
        "differs  tests.test_a.test_sum  failed in v=2; passed in v=1.0",
    ]


def test_a_single_job_streams_its_log_once(tmp_path):
    job = job_in(tmp_path, "main/only", "failed", log="first\nlast")
    stream = io.StringIO()
    reporter = start(stream, tmp_path, run_of(job), runnable=1)
    reporter.handle(events.Tick())
    assert stream.getvalue() == "running  main/only\nfirst\n"
    reporter.handle(events.JobFinished(job))
    assert stream.getvalue() == "running  main/only\nfirst\nlast\nfailed   main/only  1s\n"


def test_plain_output_names_a_failing_test_at_once_and_breaks_a_long_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_screen, "MAX_SILENCE_SECONDS", 0)
    stream = io.StringIO()
    reporter = start(stream, tmp_path, run_of(job_in(tmp_path, "main/unit")))
    reporter.handle(events.TestFinished("main/unit", FAILING))
    reporter.handle(events.Tick())
    assert "failing  tests.test_a.test_sum  main/unit\nrunning  main/unit (" in stream.getvalue()


@pytest.mark.parametrize("runnable", [1, 2])
def test_text_from_jobs_cannot_control_the_screen(tmp_path, runnable):
    evil = "a\x1b[2J\x1b]0;title\x07\x08\x9b\u202e\rb"
    case = Case(name=evil, status="failed", message=evil, file=evil, line=1)
    job = job_in(tmp_path, f"main/{evil}", "failed", reason=evil, log=evil, notes=[evil], rerun=evil, failures=[case])
    output = played(tmp_path, run_of(job, problems=[evil], audit=Audit(missing=[evil])), runnable=runnable)
    assert output.replace("\n", "").isprintable()


def test_thousands_of_failures_keep_the_output_short(tmp_path):
    failed = [job_in(tmp_path, f"main/f{n}", "failed", started=None, rerun="again") for n in range(5000)]
    blocked = [job_in(tmp_path, f"main/b{n}", "blocked", reason=f"f{n} failed", started=None) for n in range(5000)]
    output = played(tmp_path, run_of(*failed, *blocked))
    assert output.count("rerun: again") == 10
    assert "and 4,980 more jobs" in output
    assert len(output.splitlines()) < len(failed) + 100


def test_a_terminal_shows_running_jobs_within_its_size(tmp_path, terminal):
    run = run_of(*(job_in(tmp_path, f"main/job{number}") for number in range(30)))
    reporter = start(terminal, tmp_path, run, runnable=30)
    reporter.handle(events.TestsPlanned("main/job0", 5))
    reporter.handle(events.TestFinished("main/job0", Case(name="test_[bold]one", status="passed")))
    reporter.handle(events.JobProgress("main/job1", "pulling\n" + "日" * 200))
    reporter.handle(events.Tick())
    rows = re.sub(r"\x1b\[[?\d;]*\w|\r", "", terminal.getvalue()).splitlines()[1:]
    assert re.fullmatch(r"running  main/job0 +\d+s  1/5 tests  test_\[bold\]one", rows[0])
    assert r"pulling\n日" in rows[1]
    assert len(rows[1]) + rows[1].count("日") < 80
    assert rows[-2].strip() == "and 18 more"
    assert "0/30 done" in rows[-1]


def test_the_status_area_counts_reused_tests(tmp_path, terminal):
    reporter = start(terminal, tmp_path, run_of(job_in(tmp_path, "main/a"), job_in(tmp_path, "main/b")), runnable=2)
    reporter.handle(events.TestsPlanned("main/a", 7000))
    reporter.handle(events.TestsReused("main/a", 6190))
    reporter.handle(events.TestFinished("main/a", Case(name="test_one", status="passed")))
    reporter.handle(events.Tick())
    assert "6,191/7,000 tests (6,190 reused)" in terminal.getvalue()


def shown_by_an_emulator(terminal):
    screen = pyte.Screen(80, 24)
    pyte.Stream(screen).feed(terminal.getvalue().replace("\n", "\r\n"))
    return [row.rstrip() for row in screen.display if row.strip()]


def test_the_status_area_replaces_itself_and_leaves_nothing_behind(tmp_path, terminal):
    run = run_of(*(job_in(tmp_path, f"main/job{number}") for number in range(3)))
    reporter = start(terminal, tmp_path, run, runnable=3)
    reporter.handle(events.JobProgress("main/job1", "日\t" * 200))
    for event in (events.Tick(), events.Tick(), events.JobFinished(run.jobs[0]), events.Tick()):
        reporter.handle(event)
    labels = [row.split()[:2] for row in shown_by_an_emulator(terminal)[1:-1]]
    assert labels == [["passed", "main/job0"], ["running", "main/job1"], ["running", "main/job2"]]

    for event in (*map(events.JobFinished, run.jobs[1:]), events.RunFinished(run, tmp_path)):
        reporter.handle(event)
    assert not [row for row in shown_by_an_emulator(terminal) if "running" in row or "done" in row]


def test_no_color_leaves_out_every_style(tmp_path, terminal, monkeypatch):
    run = run_of(job_in(tmp_path, "main/a", "failed"))
    assert "\x1b[1;31mfailed" in played(tmp_path, run, terminal)
    monkeypatch.setenv("NO_COLOR", "1")
    assert not re.search(r"\x1b\[[\d;]*m", played(tmp_path, run, Terminal()))


def test_a_stream_that_takes_only_ascii_gets_escapes(tmp_path):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    start(stream, tmp_path, run_of(job_in(tmp_path, "main/é")), runnable=1)
    assert stream.buffer.getvalue() == b"running  main/\\xe9\n"


def test_a_failing_stream_is_not_hidden(tmp_path):
    class Full(io.StringIO):
        def flush(self):
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        played(tmp_path, run_of(), Full())


def test_plain_output_and_the_page_import_nothing_heavy():
    code = (
        "import sys, lanes.report.html, lanes.report.terminal.terminal_reporter as t; t.TerminalReporter(sys.stdout);"
        "print({'wcwidth', 'xml', 'hashlib', 'threading'} & {*sys.modules} - already)"
    )
    command = [sys.executable, "-c", f"import sys; already = {{*sys.modules}}; {code}"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"
