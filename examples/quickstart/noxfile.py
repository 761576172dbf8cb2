import nox

import lanes


@lanes.job("main", suite="pytest", timeout="5m")
@nox.session(reuse_venv=True)
def tests(session: nox.Session) -> None:
    session.install("pytest")
    session.run("python", "-m", "pytest", *session.posargs)


lanes.register()
