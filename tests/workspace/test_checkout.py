"""Jobs side by side in the checkout, with the real coverage.py, pip and uv."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import tool, unavailable, user_environment, wait_until

LIBRARY = "def a():\n    return 1\ndef b():\n    return 2\n"
TEST = """
import lib, os
def test_it():
    lib.a()
    if os.environ.get("MATRIX_PART") != "half":
        lib.b()
"""
# Each cell waits for the other, so these jobs pass only if they do run at the same time.
MEET = """
touch "$1.$2"
until test "$(ls "$1".* | wc -l)" = 2; do sleep 0.02; done
"""
BACKEND = """
import os, time, zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    os.mkdir("build")
    time.sleep(1.5)
    with zipfile.ZipFile(os.path.join(wheel_directory, "demo-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("demo-1.dist-info/RECORD", "")
    os.rmdir("build")
    return "demo-1-py3-none-any.whl"
"""
ONLY_PYTEST = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


@pytest.fixture
def measured(project):
    project.write("lib.py", LIBRARY)
    project.write("test_it.py", TEST)
    project.write("use.py", TEST + "test_it()\n")
    project.write("meet.sh", MEET)
    project.write(".coveragerc", "[run]\ninclude = lib.py\n")
    return project


@pytest.fixture
def package(project):
    project.write(
        "pyproject.toml",
        """
        [project]
        name = "demo"
        version = "1"
        [build-system]
        requires = []
        build-backend = "backend"
        backend-path = ["."]
        """,
    )
    project.write("backend.py", BACKEND)
    project.write("meet.sh", MEET)
    return project


@pytest.fixture
def uv_env(tmp_path):
    tool("uv")
    return {"UV_OFFLINE": "1", "UV_CACHE_DIR": tmp_path / "uv-cache", "UV_PYTHON": sys.executable, "VIRTUAL_ENV": None}


def total(project):
    """The percentage that the developer's own `coverage report` gives."""
    report = project.start("report", "--format=total", program=(sys.executable, "-m", "coverage"))
    return report.wait(0).stdout.split()[-1]


@pytest.mark.parametrize(
    ("measure", "setting"),
    [
        ("coverage run use.py", "data_file = out/data"),
        ("coverage run -p use.py; sh meet.sh ran $MATRIX_PART; coverage combine", ""),
        ("pytest -q -p pytest_cov.plugin --cov", ""),
    ],
)
def test_each_cell_judges_its_own_coverage_and_hands_it_to_the_job_that_waits_for_it(measured, measure, setting):
    measured.write(".coveragerc", f"[run]\ninclude = lib.py\n{setting}\n")
    measured.jobs(f"""
        tests:
          matrix: {{part: [half, full]}}
          run: {measure}; sh meet.sh measured $MATRIX_PART; coverage report --fail-under=100
        report:
          matrix: {{part: [half, full]}}
          after: tests
          run: coverage report --format=total
        """)
    run = measured.run("-j2", expect=1, env=ONLY_PYTEST)
    assert [run.outcomes[f"main/tests[part={part}]"] for part in ("half", "full")] == ["failed", "passed"]
    assert [run.log(f"main/report[part={part}]").strip() for part in ("half", "full")] == ["75", "100"]
    assert total(measured) in ("75", "100")


@pytest.mark.parametrize("options", ["include_outer_env=False", "env={'COVERAGE_FILE': 'data'}"])
def test_each_nox_variant_judges_its_own_coverage(measured, options):
    measured.write(
        "noxfile.py",
        f"""
        import sys, time, lanes, nox

        @lanes.job("main")
        @nox.session(python=False)
        @nox.parametrize("part", ["half", "full"], ids=["half", "full"])
        def tests(session, part):
            time.sleep(0 if part == "half" else 0.5)
            session.run("env", f"MATRIX_PART={{part}}", sys.executable, "-m", "coverage", "run", "use.py", {options})
            time.sleep(1.5 if part == "half" else 0)
            session.run(sys.executable, "-m", "coverage", "report", "--fail-under=100", {options})
        """,
    )
    run = measured.run("-j2", expect=1)
    assert list(run.outcomes.values()) == ["failed", "passed"]
    assert "total of 75" in run.log(run.result["jobs"][0]["id"])


@pytest.mark.parametrize("order", ["needs: tests", "serial: true"])
def test_a_later_job_combines_the_data_of_this_run_alone(measured, order):
    measured.jobs(f"""
        tests: {{matrix: {{part: [half, full]}}, run: coverage run -p use.py}}
        report: {{{order}, run: coverage combine; coverage report --format=total}}
        by-name: {{needs: report, run: test -f .coverage; coverage report --format=total}}
        """)
    measured.run("main/tests", "--matrix", "part=full", expect=0)
    run = measured.run("--matrix", "part=half", expect=0)
    assert [run.log(f"main/{name}").split()[-1] for name in ("report", "by-name")] == ["75", "75"]
    assert total(measured) == "75"


def test_a_job_that_only_reports_finds_the_data_of_an_earlier_run(measured):
    measured.jobs("""
        tests: {run: coverage run use.py, opt_in: true}
        report: {run: coverage report --fail-under=100}
        lint: {run: "true"}
        """)
    measured.run("main/tests", expect=0)
    measured.run("-j2", expect=0)


def test_programs_that_cannot_be_read_measure_apart_and_find_earlier_data(measured):
    (measured / ".coveragerc").unlink()
    measured.write("tool.py", "import hidden")
    measured.write(
        "hidden.py",
        """
        import os, subprocess
        script = "sh meet.sh measured $MATRIX_PART; coverage report --include=lib.py --format=total"
        if "MATRIX_PART" in os.environ:
            script = f"coverage run use.py; {script}"
        subprocess.run(script, shell=True, check=True)
        """,
    )
    measured.jobs("""
        half: {run: python tool.py, env: {MATRIX_PART: half}}
        full: {run: cd .; python tool.py, env: {MATRIX_PART: full}}
        """)
    run = measured.run("-j2", expect=0)
    assert [run.log(f"main/{part}").strip() for part in ("half", "full")] == ["75", "100"]
    measured.write("hidden.py", "import os; assert os.system('coverage report') == 0")
    measured.run("-j2", expect=0)


def test_a_job_that_measures_nothing_hands_on_no_data_of_an_earlier_run(measured):
    measured.jobs("""
        build: {run: "true"}
        lint: {needs: build, run: "true"}
        tests: {needs: lint, run: coverage run use.py}
        docs: {needs: build, run: "true"}
        report: {needs: [tests, docs], run: coverage report --format=total}
        """)
    measured.run("-j2", expect=0)
    assert measured.run("-j2", expect=0, env={"MATRIX_PART": "half"}).log("main/report").strip() == "75"


def test_appended_data_adds_up_and_artifacts_hold_the_jobs_own(measured):
    measured.write("other.py", "import lib; lib.b()")
    measured.jobs("""
        a: {run: coverage run -a use.py, env: {MATRIX_PART: half}}
        b: {run: coverage run -a other.py}
        sum: {needs: [a, b], run: coverage report --fail-under=100}
        kept: {needs: sum, run: coverage run other.py, artifacts: .coverage*}
        """)
    assert [artifact["path"] for artifact in measured.run("-j2", expect=0).job("main/kept")["artifacts"]] == [
        ".coverage"
    ]


def test_appended_data_adds_up_in_whichever_order_the_jobs_run(measured):
    for name, code in {"base": "", "a": "lib.a()", "b": "lib.b()"}.items():
        measured.write(f"{name}.py", f"import lib; {code}")
    measured.jobs("""
        base: {run: coverage run base.py}
        pause: {needs: base, run: sleep 0.5}
        a: {needs: pause, run: coverage run -a a.py}
        b: {needs: base, run: coverage run -a b.py}
        sum: {needs: [a, b], run: coverage report --fail-under=100}
        """)
    measured.run("-j2", expect=0)


def test_workers_replace_the_data_of_an_earlier_run(measured):
    measured.jobs("""
        whole: {run: coverage run use.py, opt_in: true}
        tests: {run: coverage run -m pytest, suite: pytest, workers: 2, worker_mode: command, env: {MATRIX_PART: half}}
        lint: {run: "true"}
        """)
    measured.run("main/whole", expect=0)
    measured.run(expect=0, env=ONLY_PYTEST)
    assert sorted(path.name for path in measured.root.glob(".coverage.*")) == [
        ".coverage.main-tests-s1w1a1",
        ".coverage.main-tests-s1w2a1",
    ]
    assert not (measured / ".coverage").exists()


@pytest.mark.parametrize(("mode", "warnings"), [("pytest", 0), ("command", 1)])
def test_a_report_of_one_workers_coverage_is_named_as_such(measured, mode, warnings):
    measured.write("test_other.py", TEST)
    command = "pytest -p pytest_cov.plugin --cov --cov-report=xml"
    measured.jobs(f"tests: {{run: {command}, suite: pytest, workers: 2, worker_mode: {mode}}}")
    notes = measured.run("-j2", expect=0, env=ONLY_PYTEST).job("main/tests")["notes"]
    assert sum("covers only one worker's tests" in note for note in notes) == warnings


def test_builds_wait_for_each_other_but_the_rest_of_their_jobs_does_not(package):
    package.write(
        "noxfile.py",
        """
        import os, sys, nox

        @nox.session(python=False)
        def build(session):
            options = ["--no-index", "--no-build-isolation", "--target", os.environ["TMPDIR"]]
            session.run_install(sys.executable, "-m", "pip", "install", *options, ".")
        """,
    )
    package.jobs("""
        session: {nox: build}
        script:
          matrix: {n: [1, 2]}
          run: python -m pip install --no-index --no-build-isolation --target "$TMPDIR" .; sh meet.sh built $MATRIX_N
        """)
    run = package.run("-j3", expect=0)
    assert any("waiting for another build" in run.log(id) for id in run.outcomes)


def test_cells_wait_for_a_build_that_cannot_be_read(package):
    package.write("tool.py", "import hidden")
    command = "python -m pip install --no-index --no-build-isolation --target $TMPDIR ."
    package.write("hidden.py", f"import os; assert os.system({command!r}) == 0")
    package.jobs("tool: {matrix: {n: [1, 2]}, run: sh meet.sh up $MATRIX_N; python tool.py}")
    package.run("-j2", expect=0)


def working_python(version):
    """The first on the PATH may be a shim of pyenv for a version that is not selected."""
    for folder in user_environment()["PATH"].split(os.pathsep):
        program = shutil.which(f"python{version}", path=folder)
        if program and subprocess.run([program, "-V"], capture_output=True).returncode == 0:
            return os.path.realpath(program)
    return unavailable(f"python{version} is not installed")


def test_each_cell_has_its_python_when_a_program_that_cannot_be_read_calls_uv(project, uv_env):
    folders = [os.path.dirname(working_python(version)) for version in ("3.11", "3.12")]
    uv_env |= {"UV_PYTHON_DOWNLOADS": "never", "PATH": os.pathsep.join([*folders, user_environment()["PATH"]])}
    project.write("pyproject.toml", '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.11"\n')
    project.write("tool.py", "import hidden")
    command = "uv sync -q --python $MATRIX_V; sleep 1; .venv/bin/python -V"
    project.write("hidden.py", f"import os; os.system({command!r})")
    project.jobs('tests: {matrix: {v: ["3.11", "3.12"]}, run: python tool.py}')
    run = project.run("-j2", expect=0, env=uv_env)
    for version in ("3.11", "3.12"):
        assert f"Python {version}." in run.log(f"main/tests[v={version}]")


def test_uv_builds_do_not_collide(package, uv_env):
    package.jobs("""
        install: {matrix: {n: [1, 2]}, run: uv pip install --target "$TMPDIR/site" .}
        wheel: {run: uv build --wheel}
        """)
    package.run("-j3", expect=0, env=uv_env)


def test_cells_with_different_uv_options_have_their_own_environments(project, uv_env):
    project.write("pyproject.toml", '[project]\nname = "demo"\nversion = "1"\n[dependency-groups]\na = []\nb = []\n')
    project.write("meet.sh", MEET)
    project.jobs("""
        sync:
          matrix: {group: [a, b]}
          run: uv sync --group $MATRIX_GROUP; uv run python -c 'import sys; print(sys.prefix)' > $MATRIX_GROUP.made
        tests:
          matrix: {group: [a, b]}
          needs: sync
          run: uv run python -c 'import sys; print(sys.prefix)' > $MATRIX_GROUP.used; sh meet.sh ran $MATRIX_GROUP
        own: {run: uv sync; .venv/bin/python -V}
        """)
    project.run("-j3", expect=0, env=uv_env)
    made, used = ([(project / f"{group}.{what}").read_text() for group in "ab"] for what in ("made", "used"))
    assert made == used
    assert len({*made, f"{project / '.venv'}\n"}) == 3


@pytest.mark.parametrize(
    ("first", "second"),
    [("locks: db", "locks: db"), ("artifacts: out", "artifacts: out/*.txt")],
)
def test_a_job_waits_for_a_conflicting_job_of_another_run(project, first, second):
    project.jobs(f"""
        first: {{run: "echo > up; until test -e go; do sleep 0.02; done; touch done", {first}}}
        second: {{run: test -e done, {second}}}
        unrelated: {{run: "true", locks: other}}
        """)
    holder = project.start("run", "main/first")
    project.wait_for("up")
    project.run("main/unrelated", expect=0)
    waiter = project.start("run", "main/second")
    wait_until(lambda: "waiting for another run" in waiter.stdout)
    project.write("go", "")
    holder.wait(0)
    waiter.wait(0)


def test_a_job_does_not_pass_on_the_report_that_a_job_of_another_run_writes(project):
    project.write("sample", '<testsuite><testcase name="other"/></testsuite>')
    project.jobs("""
        writer: {run: "echo > up; until test -e go; do sleep 0.02; done; cp sample $(printf r.%s xml); touch done"}
        idle: {run: "until test -e done; do sleep 0.02; done", junit: r.xml}
        """)
    writer = project.start("run", "main/writer")
    project.wait_for("up")
    idle = project.start("run", "main/idle")
    wait_until(lambda: "waiting for another run" in idle.stdout)
    project.write("go", "")
    writer.wait(0)
    assert idle.wait().code != 0
    assert "its JUnit is stale" in idle.output


def test_a_run_inside_a_job_does_not_wait_for_that_job(project):
    project.jobs("""
        outer: {run: lanes run main/inner, locks: db, timeout: 60}
        inner: {run: "true", locks: db}
        """)
    project.run("main/outer", expect=0)
