"""Implements `lanes.register()`, which adds a Nox session for each lane."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from lanes import job_decorator

if TYPE_CHECKING:
    import nox


def register() -> None:
    """Add a Nox session for each lane, so that `nox -s LANE -- FLAGS` does the same as `lanes run LANE FLAGS`.

    Call this at the end of the noxfile. If a session already has a lane's name, the new one is called `lane-NAME`.
    No session is added when the noxfile is loaded inside a running job.
    """
    job_decorator.registered = True
    if "LANES_RUN_ID" in os.environ:
        return
    from lanes.injected.nox_internals import UnsupportedNox, require

    root = os.getcwd()  # Nox changes to the noxfile's folder before it loads the noxfile.
    try:
        existing_sessions = require("nox.registry:get")()
    except UnsupportedNox as error:
        # The project's own sessions do not depend on Lanes, and must still run.
        print(f"lanes: {error}", file=sys.stderr)
        return
    for lane in _lane_names(root):
        _add_session(f"lane-{lane}" if lane in existing_sessions else lane, lane, root)


def _lane_names(root: str) -> list[str]:
    """Return the lanes that `@lanes.job` has named so far, and those in `lanes.yaml`."""
    from pathlib import Path

    from lanes.config.locate import lanes_in_yaml
    from lanes.errors import LanesError

    names = [declaration.lane for declaration in job_decorator.declared if isinstance(declaration.lane, str)]
    try:
        names += lanes_in_yaml(Path(root))
    except LanesError as error:
        # A broken lanes.yaml must not keep the project's other Nox sessions from running.
        print(f"lanes: {error}", file=sys.stderr)
    return list(dict.fromkeys(names))


def _add_session(name: str, lane: str, root: str) -> None:
    """Register the Nox session `name`, which runs the lane. Nox does not run it by default."""
    import nox

    def run_lane(session: nox.Session) -> None:
        from lanes.cli import main
        from lanes.config.nox_preload import forking_from_nox

        # Lanes runs in Nox's own process. Under `session.run`, a SIGTERM to Nox would orphan the jobs, and exit code 3
        # would become 1. See `final_reduce` in https://github.com/wntrblm/nox/blob/main/nox/tasks.py
        os.chdir(root)
        with forking_from_nox():
            code = main(["run", lane, *session.posargs])
        if code:  # Only a red run exits, because `sys.exit(0)` would skip Nox's later sessions.
            sys.exit(code)

    run_lane.__doc__ = f"Run the {lane} lane."
    nox.session(name=name, python=False, default=False)(run_lane)
