"""The project's own lanes. They run in the environment that Nox is in, which needs the `dev` extra."""

import sys

import nox

import lanes

nox.options.default_venv_backend = "none"


@lanes.job("main")
@nox.session
def lint(session: nox.Session) -> None:
    session.run(sys.executable, "-m", "ruff", "check", ".")
    session.run(sys.executable, "-m", "ruff", "format", "--check", ".")
    session.run("lint-imports")


@lanes.job("main")
@nox.session
def types(session: nox.Session) -> None:
    session.run(sys.executable, "-m", "mypy")


@lanes.job("main")
@nox.session
def pipelines(session: nox.Session) -> None:
    """Check that the generated pipelines are up to date."""
    for vendor in ("github", "teamcity"):
        session.run(sys.executable, "-m", "lanes", "ci", vendor, "--check")


@lanes.job("main", suite="tests", workers=2)
@lanes.job("compat", suite="tests")
@lanes.job("trajectory", suite="tests")
@nox.session
def tests(session: nox.Session) -> None:
    session.run(sys.executable, "-m", "pytest", *session.posargs)


@nox.session(default=False)
def generate(session: nox.Session) -> None:
    """Rebuild the JSON Schema and the pipelines."""
    with open("lanes.schema.json", "w") as schema:
        session.run(sys.executable, "-m", "lanes", "schema", stdout=schema)
    for vendor in ("github", "teamcity"):
        session.run(sys.executable, "-m", "lanes", "ci", vendor)


lanes.register()
