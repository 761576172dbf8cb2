import pytest

from tests.config.test_load import jobs_of, refusal


def test_decorated_sessions_and_yaml_jobs_feed_one_model(project):
    project.write(
        "noxfile.py",
        """
        from datetime import timedelta
        from pathlib import Path
        import lanes, nox

        print("noise", end="")
        nox.options.sessions = ["lint"]

        @lanes.job("main", timeout=timedelta(minutes=10), junit=Path("r.xml"), needs="lint")
        @lanes.job("nightly", name="slow", args=["--slow"], serial=True)
        @nox.session(python=["3.11", "3.12"], name="tests")
        def _tests(session): ...

        @nox.session(default=False)
        @lanes.job
        @nox.parametrize("db", ["pg", "lite"])
        def store(session, db): ...

        @nox.session(python="3.11")
        def lint(session): ...

        lanes.register()
        """,
    )
    project.jobs(
        """
        lint: {nox: lint}
        one: {nox: 'store(db="pg")'}
        picked: {nox: "tests-${{ matrix.python }}", matrix: {python: [3.12]}}
        """,
        top="defaults: {retries: 1}",
    )
    jobs = jobs_of(project)
    assert {id: job.nox for id, job in jobs.items()} == {
        "main/lint": "lint",
        "main/one": "store(db='pg')",
        "main/picked[python=3.12]": "tests-3.12",
        "main/store(db='pg')": "store(db='pg')",
        "main/store(db='lite')": "store(db='lite')",
        "main/tests-3.11": "tests-3.11",
        "main/tests-3.12": "tests-3.12",
        "nightly/slow-3.11": "tests-3.11",
        "nightly/slow-3.12": "tests-3.12",
    }
    tests, slow = jobs["main/tests-3.11"], jobs["nightly/slow-3.12"]
    assert (tests.timeout, tests.junit, tests.retries) == (600, ("r.xml",), 1)
    assert (slow.args, slow.serial) == (("--slow",), True)


@pytest.mark.parametrize(
    ("body", "start", "part"),
    [
        ("@lanes.job('main', timout='1m')\n@nox.session\ndef a(s): ...", "noxfile.py:2: ", "Did you mean 'timeout'?"),
        ("@lanes.job('main', matrix={'v': [3.10]})\n@nox.session\ndef a(s): ...", "noxfile.py:2: ", "3.10 as 3.1"),
        ("@lanes.job('main')\ndef a(s): ...", "noxfile.py:2: ", "Add @nox.session"),
        ("lanes.register()\n@lanes.job('main')\n@nox.session\ndef a(s): ...", "noxfile.py:3: ", "end of the noxfile"),
        ("@lanes.job('main')\n@nox.session\ndef unit(s): ...", "noxfile.py:2: ", "already defined at lanes.yaml:4"),
        ("@nox.session\ndef test(s): ...", "lanes.yaml:4: ", "no session 'tests'. Did you mean 'test'?"),
        ("@lanes.job\n@nox.session\ndef a(s): ...\n@nox.session\ndef a(s): ...", "noxfile.py:2: ", "replaces this one"),
        ("@nox.session\n@nox.parametrize('x', [object()])\ndef tests(s, x): ...", "lanes.yaml:4: ", "nox.param an id"),
        ("\nimport absent", "noxfile.py:3: ", "No module named 'absent'"),
        ("def broken(:", "noxfile.py:2: ", "SyntaxError"),
        ("raise SystemExit(0)", "noxfile.py:2: ", "SystemExit"),
    ],
)
def test_a_mistake_in_the_noxfile_is_named_with_its_line(project, body, start, part):
    project.write("noxfile.py", f"import lanes, nox\n{body}\n")
    project.jobs("unit: {nox: tests}")
    message = refusal(project)
    assert message.startswith(start)
    assert part in message


def test_one_function_under_two_names_gives_each_lane_its_own_session(project):
    project.write(
        "noxfile.py",
        """
        import lanes, nox

        def check(session): ...

        for name in ("unit", "slow"):
            lanes.job(f"{name}-lane")(nox.session(name=name)(check))
        """,
    )
    assert {id: job.nox for id, job in jobs_of(project).items()} == {"unit-lane/unit": "unit", "slow-lane/slow": "slow"}
