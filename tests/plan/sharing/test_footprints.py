"""Which jobs may run side by side in the checkout, going by their commands."""

import random

import pytest

from lanes.config.model.job import Artifacts
from lanes.plan.sharing.footprints import Footprints
from tests.engine.test_scheduler import job, plan_of, simulate

FILES = {
    "pyproject.toml": "",
    "Makefile": (
        "UV := uv\nPYTHON ?= 3.11\nlint:\n\truff check .\ntest: sync\n\t@.venv/bin/pytest\n"
        "sync:\n\t$(UV) sync --python $(PYTHON)\nreport:\n\tcp sample out/r.xml\n"
    ),
    "ci.sh": "#!/bin/sh\n./inner.sh\n",
    "inner.sh": "./ci.sh; pytest --junitxml=out/r.xml\n",
    "app/pyproject.toml": '[tool.pytest.ini_options]\naddopts = [\n  "-q",\n  "--junitxml=r.xml",\n]\n',
    "noxfile.py": '''
import nox

def measure(session, **options):
    session.run("pytest", "--cov", **options)

@nox.session
def lint(session):
    """Never runs `uv sync` or `coverage erase`."""
    session.install("ruff", "coverage")

@nox.session
def plain(session):
    measure(session)

@nox.session
def fixed(session):
    session.run("pytest", "--cov", env={"COVERAGE_FILE": "data"})

@nox.session
def own(session):
    session.run("pytest", "--cov", env={"COVERAGE_FILE": f".coverage.{session.python}"})

@nox.session(name="in-place", python=False)
def in_place(session):
    session.run("uv", "sync", "--python", version())
    session.run(".venv/bin/pytest")

@nox.session
def synced(session):
    session.run_install("uv", "sync", "--extra", extra(), env={"UV_PROJECT_ENVIRONMENT": session.virtualenv.location})
    session.install(".")
''',
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture(autouse=True)
def _no_outer_settings(monkeypatch):
    for name in ("COVERAGE_FILE", "UV_PROJECT_ENVIRONMENT", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)


def nox(session):
    return {"run": None, "nox": session}


def reports(run, *junit, **keys):
    return {"run": run, "junit": junit, **keys}


def footprints(root, *definitions):
    keys = [{"run": each} if isinstance(each, str) else each for each in definitions]
    return list(Footprints(plan_of([job(f"j{n}", **each) for n, each in enumerate(keys)], root)).by_job.values())


TOGETHER = [
    ("python3.11 -m venv env-a", "python3.12 -m venv env-b"),
    ("python3.11 -m venv $TMPDIR/env", "python3.12 -m venv $TMPDIR/env"),
    (reports("pytest --junitxml=report.xml", "report.xml"), "ruff check ."),
    (reports("pytest", "app/r.xml", cwd="app"), "make lint"),
    (reports("cp sample a/t.xml", "a/*.xml"), reports("cp sample b/t.xml", "b")),
    (reports("gradle test", "build/results"), {"run": "gradle check", "workspace": "copy"}),
    (reports("cp sample a/t.xml", "a"), 'cp sample "$LANES_JUNIT"'),
    ("python3.11 -m pytest", "python3.12 -m pytest"),
    ("tox -e py311", "tox -e py312"),
    ("uv run --isolated -p 3.11 pytest", "uv run --isolated -p 3.12 pytest"),
    ("pip install x==3.11", "pip install x==3.12"),
    (nox("lint-3.11"), nox("lint-3.12")),
    (reports("./ci.sh", "out/r.xml"), "cat out/r.xml"),
    ("pytest --cov", "coverage run -p -m pytest; coverage combine; coverage report"),
    ("COVERAGE_FILE=.coverage.a pytest --cov", {"run": "pytest --cov", "env": {"COVERAGE_FILE": ".coverage.b"}}),
    (nox("plain-3.11"), nox("plain-3.12")),
    (nox("own-3.11"), nox("own-3.12")),
    (nox("synced-3.11"), nox("synced-3.12")),
    (nox("lint"), "coverage erase; rm -rf .venv .coverage"),
    ("uv run pytest -p xdist", "uv sync --locked; uv run --frozen ruff check"),
    ("uv run --python 3.11 pytest", "uv run -p 3.12 pytest"),
    ("uv sync --extra a; uv run pytest", ".venv/bin/ruff check"),
    ("uv run --no-project --python 3.11 x.py", "uv venv"),
    ("make lint", "make test"),
    ("pip install .", nox("synced")),
    ("uv pip install -p a .", "uv pip install -p b '.[test]'"),
    ("uv pip install -p a -e .", "uv pip install -p b --editable ."),
    ("uv build", "pip install -r missing.txt pytest dist/x.whl"),
]
IN_TURN = [
    ("uv venv -q --clear -p 3.11 env; env/bin/pytest", "uv venv -p 3.12 ./env; env/bin/pytest"),
    ("python3.11 -m venv --clear venv", "virtualenv -p python3.12 venv"),
    (reports("mvn -pl a test", "a/target/reports"), reports("mvn -pl b -am test", "b/target/reports")),
    (reports("gradle test", "build/results"), './unreadable-program "$LANES_JUNIT"'),
    ("./unreadable-program 3.11", "./unreadable-program --python=3.12"),
    ("./unreadable-program py311", "uv run pytest"),
    tuple({"run": "./unreadable-program; uv run pytest", "env": {"V": python}} for python in ("3.11", "3.12")),
    ("uv python pin $A; uv run pytest", "echo $B > .python-version; uv run pytest"),
    (reports("sleep 3", "results/*.xml"), "./unreadable-program"),
    (reports("rm -f r.xml; gradle test", "r.xml"), "./unreadable-program"),
    (reports("cp sample results/t.xml", "results/*.xml"), "./unreadable-program"),
    (reports("pytest --junitxml=out/r.xml", "out/r.xml"), "./ci.sh"),
    (reports("pytest --junitxml=out/r.xml", "out/r.xml"), "make report"),
    (reports("pytest", "app/r.xml", cwd="app"), {"run": "pytest -k other", "cwd": "app"}),
    (reports("mvn test", "out"), reports("./ci.sh; cp sample b.xml", "b.xml")),
    ({"run": "x", "artifacts": Artifacts(paths=("dist/*.whl",))}, "python -m build"),
    ({"run": "x", "artifacts": Artifacts(paths=("out",))}, "date > out/stamp"),
    ("pytest --cov", "pytest --cov; mv .coverage kept"),
    ("pytest --cov --cov-append", "coverage run -a x.py"),
    ("pytest --cov", {"run": "unknown-program", "artifacts": Artifacts(paths=(".coverage*",))}),
    ("export COVERAGE_FILE=data; pytest --cov", "coverage run --data-file=data x.py"),
    (nox("fixed-3.11"), nox("fixed-3.12")),
    (nox("in-place(v=1)"), nox("in-place(v=2)")),
    ("make test PYTHON=3.11", "make test PYTHON=3.12"),
    ("uv sync --python 3.11; . .venv/bin/activate; pytest", "uv run pytest"),
    ("uv run --extra a pytest", "uv run pytest"),
    ("uv venv; uv pip install pytest", "uv run pytest"),
    ("python -m venv .venv", "python -m venv .venv"),
    ("poetry env use 3.11; poetry install", "poetry run pytest"),
    ("pdm use 3.11", "pdm use 3.12"),
    tuple({"run": f"uv run -p {python} pytest", "env": {"UV_PROJECT_ENVIRONMENT": "env"}} for python in (3.11, 3.12)),
    ("export PYTHONPATH=src; pip install .", "pip install ."),
    ("uv build", "pip install -e '.[test]'"),
    ("uv pip install -p a .", "uv pip install -p b -e ."),
    ("uv pip install -p a --no-cache .", "uv pip install -p b --no-cache ."),
]


@pytest.mark.parametrize("pair", TOGETHER, ids=str)
def test_jobs_that_cannot_harm_each_other_run_together(root, pair):
    first, second = footprints(root, *pair)
    assert (first.claim.conflict(second.claim), second.claim.conflict(first.claim)) == (None, None)


@pytest.mark.parametrize("pair", IN_TURN, ids=str)
def test_jobs_that_could_harm_each_other_take_turns(root, pair):
    first, second = footprints(root, *pair)
    assert first.claim.conflict(second.claim)
    assert second.claim.conflict(first.claim)


def test_jobs_that_seem_to_share_nothing_claim_nothing_but_have_their_own_coverage_data(root):
    for footprint in footprints(root, "true", "cd app; make lint", nox("lint")):
        assert (footprint.coverage.private, footprint.venv, footprint.claim.lists_resources) == (True, None, False)


def test_a_session_for_one_python_has_its_own_environment_for_a_call_of_uv_that_cannot_be_read(root):
    paths = [footprint.venv.path for footprint in footprints(root, nox("lint-3.11"), nox("lint-3.12"))]
    assert paths == [".nox/.lanes/envs/j0/uv", ".nox/.lanes/envs/j1/uv"]


@pytest.mark.parametrize("seed", range(10))
def test_any_text_can_be_read_as_commands(tmp_path, seed):
    pieces = (
        "uv run sync pip install make -C -f -m -p -r python x.py ./x.sh coverage --cov --rcfile COVERAGE_FILE= .venv"
    )
    pieces = [
        *pieces.split(),
        *" \n\t;>=$/.:[(){}'\"\\#\0é",
        "a.xml",
        "$(MAKE) A=$(A)a",
        "\nall:",
        "export",
        "--python",
    ]
    chance = random.Random(seed)

    def text():
        return "".join(chance.choice(pieces) + chance.choice(["", " ", " "]) for _ in range(chance.randint(1, 60)))

    for name in ("Makefile", "x.py", "x.sh", "noxfile.py"):
        (tmp_path / name).write_text(text())
    found = footprints(tmp_path, nox("all"), *(reports(text(), "a.xml") for _ in range(40)))
    for first, second in zip(found, reversed(found), strict=True):
        assert bool(first.claim.conflict(second.claim)) == bool(second.claim.conflict(first.claim))


def test_a_job_without_company_uses_the_developers_own_files(root):
    [alone] = footprints(root, "uv sync --python 3.12; uv run pytest --cov")
    assert (alone.venv.path, alone.coverage.private) == (".venv", False)


def test_a_job_gets_the_environment_of_the_sync_that_it_needs(root):
    syncs = ["uv sync --python 3.11", "uv sync --python 3.12"]
    tests = [{"run": "uv run pytest", "needs": (each,)} for each in ("j0", "j1")]
    paths = [footprint.venv.path for footprint in footprints(root, *syncs, *tests)]
    assert paths == [".nox/.lanes/envs/j0/uv", ".nox/.lanes/envs/j1/uv"] * 2


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("test", [".venv/bin/pytest", "./unreadable-program"])
def test_no_job_replaces_an_environment_between_a_sync_and_the_job_that_needs_it(slots, test):
    jobs = [job(f"sync{python}", run=f"uv sync --python 3.{python}") for python in (11, 12)]
    jobs += [job(f"test{python}", (f"sync{python}",), run=test) for python in (11, 12)]
    spans, _ = simulate(jobs, slots, {each.id: 1 for each in jobs})
    assert sorted(spans, key=spans.get) == ["sync11", "test11", "sync12", "test12"]
