import os
import sys

from tests.support import NOX

NOXFILE = """
    import os, sys
    import lanes, nox

    nox.options.default_venv_backend = "none"

    @lanes.job("main", args=["one two"], cwd="sub")
    @nox.session
    def passes(session):
        assert session.posargs == ["one two"]

    @lanes.job("main")
    @nox.session
    def skips(session):
        session.skip("no GPU here")

    @lanes.job("red")
    @nox.session
    def fails(session):
        session.run("false")

    @lanes.job("red")
    @nox.session(python="3.99", venv_backend="virtualenv")
    def future(session): ...

    @lanes.job("red")
    @nox.session
    def vanishes(session):
        os._exit(0)

    @lanes.job("red")
    @nox.session
    def delegates(session):
        session.notify("fails")

    @nox.session
    def red(session):
        print("the project's own session")

    lanes.register()
    """


def test_noxs_report_decides_not_its_exit_code(project):
    project.write("noxfile.py", NOXFILE)
    project.write("sub/file", "")
    run = project.run(expect=1, env={"NOXSESSION": "red", "NOX_DOWNLOAD_PYTHON": "never"})
    assert run.outcomes == {
        "main/passes": "passed",
        "main/skips": "skipped",
        "red/fails": "failed",
        "red/future": "error",
        "red/vanishes": "error",
        "red/delegates": "passed",
    }
    assert run.job("main/skips")["reason"] == "no GPU here"
    assert "3.99" in run.job("red/future")["reason"]


def test_register_adds_lanes_and_leaves_plain_nox_as_it_was(project):
    project.write("noxfile.py", NOXFILE)
    project.write("sub/file", "")
    project.jobs("a: {run: 'true'}", lane="extra")
    listing = project.lanes("--list", program=NOX, expect=0).stdout
    assert [line.split()[1] for line in listing.splitlines() if line.startswith("- ")] == ["main", "lane-red", "extra"]
    assert "* red" in listing
    assert "extra" not in project.lanes("--list", program=NOX, env={"LANES_RUN_ID": "1"}, expect=0).stdout

    both = project.lanes("-s", "extra", "red", program=NOX, expect=0)
    assert "the project's own session" in both.stdout  # a green lane does not end Nox


def test_a_broken_lanes_yaml_does_not_break_the_other_sessions(project):
    project.write("noxfile.py", NOXFILE)
    project.write("lanes.yaml", "lanes: [")
    assert "lanes.yaml:2" in project.lanes("-s", "red", program=NOX, expect=0).stderr


def test_two_runs_of_one_session_get_environments_of_their_own(project):
    project.write(
        "noxfile.py",
        """
        import os, time
        import lanes, nox

        @lanes.job("main")
        @nox.session(venv_backend="uv")
        def meet(session):
            print(session.virtualenv.location, file=open(os.environ["ME"], "w"), flush=True)
            while not (os.path.exists("a") and os.path.exists("b")):
                time.sleep(0.02)
        """,
    )
    for run in [project.start("run", env={"ME": name, "UV_PYTHON": sys.executable}) for name in "ab"]:
        run.wait(0)
    assert project.wait_for("a") != project.wait_for("b")


def test_a_session_that_skips_its_retry_stays_failed(project):
    project.write("test_it.py", "def test_it(): assert False")
    project.write(
        "noxfile.py",
        """
        import os, lanes, nox

        @lanes.job(name="plain", retries=1)
        @lanes.job(name="junit", retries=1, junit="r.xml")
        @lanes.job(name="suite", retries=1, suite="pytest")
        @nox.session(python=False)
        def tests(session):
            if os.environ["LANES_ATTEMPT"] == "2":
                session.skip("the server is down")
            session.run("pytest", *["--junitxml=r.xml"] * os.environ["LANES_JOB"].endswith("junit"))
        """,
    )
    run = project.run(expect=1)
    assert set(run.outcomes.values()) == {"failed"}
    assert "the server is down" in run.job("main/plain")["reason"]
    assert run.result["tests"]["failed"] == (run.folder / "junit.xml").read_text().count(' name="test_it"') == 2


def test_each_job_runs_exactly_its_own_variant(project):
    project.write(
        "noxfile.py",
        """
        import nox

        nox.options.default_venv_backend = "none"

        @nox.session
        @nox.parametrize("v", [nox.param(1, id="3.1"), nox.param(2, id="3.10"), "a b", "ab"])
        def tests(session, v):
            print(session.name, file=open("ran", "a"))
        """,
    )
    project.jobs("tests: {nox: tests}\nspaced: {nox: \"tests(v='a b')\"}")
    assert len(project.run(expect=0).outcomes) == 5
    ran = sorted((project / "ran").read_text().splitlines())
    assert ran == ["tests(3.1)", "tests(3.10)", "tests(v='a b')", "tests(v='a b')", "tests(v='ab')"]


def test_an_edit_to_the_noxfile_counts_although_it_keeps_the_size_and_the_time(project):
    source = "import nox\n@nox.session(python=False)\ndef a(session):\n    assert {}\n"
    project.jobs("a: {nox: a}")
    status = project.write("noxfile.py", source.format(1)).stat()
    project.run(expect=0)
    os.utime(project.write("noxfile.py", source.format(0)), ns=(status.st_atime_ns, status.st_mtime_ns))
    project.run(expect=1)
