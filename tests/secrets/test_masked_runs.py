import contextlib

import psutil
import pytest

from tests.publish.server import serving
from tests.secrets.leaks import SECRET, leaking_files, leaks
from tests.support import wait_until

CARELESS = """
    import base64, json, os, sys, time, urllib.parse
    from xml.sax.saxutils import escape

    key = os.environ["KEY"]
    print(key, base64.b64encode(key.encode()).decode(), urllib.parse.quote(key, safe=""), json.dumps(key))
    print(key, file=sys.stderr)
    for character in key + "\\n":
        os.write(1, character.encode())
        time.sleep(0.002)
    open("kept.txt", "w").write(f"key={key}")
    open(os.environ["LANES_JUNIT"], "w").write(
        f'<testsuite><testcase name="t[{escape(key)}]"><failure message="{escape(key)}"/></testcase></testsuite>'
    )
    """


@pytest.mark.parametrize("ci", ["none", "teamcity"])
def test_a_secret_is_in_no_log_report_or_published_file(project, ci):
    project.write("careless.py", CARELESS)
    project.write(
        "pack.py",
        "import os, zipfile\nwith zipfile.ZipFile('app.zip', 'w', 8) as z: z.writestr('env', os.environ['KEY'])",
    )
    with serving() as store:
        project.jobs(
            """
            careless: {run: [python, careless.py], secrets: [KEY], artifacts: kept.txt}
            packs: {run: [python, pack.py], secrets: [KEY], artifacts: app.zip}
            hangs: {run: 'sh -c "sleep 60; :" "$KEY"', secrets: [KEY], timeout: 1s, on_timeout: env}
            retried: {run: 'echo "$KEY" > try.txt; false', secrets: [KEY], artifacts: try.txt, retries: 1}
            other: {run: 'test -z "$KEY$STORE"; echo "$GH_TOKEN"'}
            """,
            top=f"publish: {{to: '{store.url}', token: STORE}}",
        )
        run = project.run(
            "-j3", "--ci", ci, expect=1, env={"KEY": SECRET, "STORE": "store-token", "GH_TOKEN": "ghp_inherited"}
        )
    assert run.outcomes == {
        "main/careless": "failed",
        "main/packs": "error",
        "main/hangs": "inconclusive",
        "main/retried": "failed",
        "main/other": "passed",
    }
    assert not leaks(run.output.encode())
    assert leaking_files(project / ".lanes") == []
    assert [name for name, data in store.files.items() if leaks(data)] == []
    assert run.log("main/careless").splitlines() == ['*** ***Q== *** "***"', "***", "***"]
    assert run.log("main/other") == "***\n"
    assert "KEY=***" in (run.job_folder("main/hangs") / "dumps/on_timeout.txt").read_text()
    assert store.unzipped("main-careless.zip")["artifacts/kept.txt"] == b"key=***"
    assert "withheld artifacts/app.zip" in run.job("main/packs")["reason"]
    assert (project / "kept.txt").read_text() == f"key={SECRET}"


def test_a_live_run_has_the_secret_in_no_command_line_or_file(project):
    project.jobs("""wait: {run: 'echo "$KEY"; echo "$TMPDIR" > ready; sleep 60', secrets: [KEY]}""")
    run = project.start("run", env={"KEY": SECRET})
    scratch = (project / project.wait_for("ready")).parent

    def command_lines():
        lines = []
        for process in psutil.Process(run.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                lines += process.cmdline()
        return any("sleep" in line for line in lines) and lines

    lines = wait_until(command_lines)
    assert not leaks(" ".join(lines).encode())
    assert (run.folder / "journal.ndjson").exists()
    assert leaking_files(project / ".lanes") + leaking_files(scratch) == []


def test_a_secret_that_a_job_writes_into_its_own_log_file_is_masked(project):
    project.jobs("""a: {run: 'echo "$KEY" >> "$LANES_JOB_DIR/output.log"', secrets: [KEY]}""")
    assert project.run(expect=0, env={"KEY": SECRET}).log("main/a") == "***\n"


def test_a_secret_that_pytest_shortens_is_masked(project):
    project.write(
        "test_it.py",
        """
        import os, unittest

        KEY = os.environ["KEY"]

        def test_equal(): assert KEY == "other"
        def test_not_in(): assert KEY not in f"GET /items with {KEY} took 3 ms"
        def test_in_a_dict(): assert {"k": KEY} == {}
        def test_in_a_long_repr(): assert not ["x" * 100, KEY, "y" * 200]
        def test_unittest(): unittest.TestCase().assertEqual([KEY * 3], ["other"])
        """,
    )
    project.jobs("a: {run: [pytest], suite: pytest, secrets: [KEY]}")
    run = project.run(expect=1, env={"KEY": SECRET[7:] + "-and-then-some-more"})
    assert "assert '***' == 'other'" in run.log("main/a")
    assert leaking_files(project / ".lanes") == []


def test_a_secret_among_the_arguments_is_in_no_report(project):
    project.jobs("a: {run: ['false'], secrets: [KEY]}")
    run = project.run("main/a", "--", f"--token={SECRET}", expect=1, env={"KEY": SECRET})
    assert "--token=***" in run.job("main/a")["rerun"]
    assert leaking_files(project / ".lanes") == []


@pytest.mark.parametrize(("test", "code"), [("os.environ['KEY']", 0), ("'other'", 2)])
def test_a_secret_in_a_filter_is_in_no_report(project, test, code):
    project.jobs("a: {run: [pytest], suite: pytest, secrets: [KEY]}")
    project.write("test_it.py", f"import os, pytest\n@pytest.mark.parametrize('v', [{test}])\ndef test_it(v): pass")
    run = project.run("--filter", f"*{SECRET}*", expect=code, env={"KEY": SECRET})
    assert SECRET not in run.output
    assert leaking_files(project / ".lanes") == []
