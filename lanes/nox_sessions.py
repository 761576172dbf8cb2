"""`lanes.register()`: a Nox session for each lane."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from lanes import job_decorator

if TYPE_CHECKING:
    import nox


def register() -> None:
    """Call it last in the noxfile. `nox -s LANE -- FLAGS` is then `lanes run LANE FLAGS`."""
    job_decorator.registered = True
    if "LANES_RUN_ID" in os.environ:
        return
    import nox.registry

    root = os.getcwd()  # Nox has changed to the noxfile's folder
    taken = nox.registry.get()
    for lane in _lane_names(root):
        _add_session(f"lane-{lane}" if lane in taken else lane, lane, root)


def _lane_names(root: str) -> list[str]:
    from pathlib import Path

    from lanes.config.locate import lanes_in_yaml
    from lanes.errors import LanesError

    names = [declaration.lane for declaration in job_decorator.declared if isinstance(declaration.lane, str)]
    try:
        names += lanes_in_yaml(Path(root))
    except LanesError as error:
        # The project's other sessions must still run.
        print(f"lanes: {error}", file=sys.stderr)
    return list(dict.fromkeys(names))


def _add_session(name: str, lane: str, root: str) -> None:
    import nox

    def run_lane(session: nox.Session) -> None:
        from lanes.cli import main

        # In this process: `session.run` would turn exit 3 into 1, and orphan the jobs on SIGTERM.
        # Only a red run exits, because `SystemExit(0)` would skip Nox's later sessions.
        os.chdir(root)
        if code := main(["run", lane, *session.posargs]):
            sys.exit(code)

    run_lane.__doc__ = f"Run the {lane} lane."
    nox.session(name=name, python=False, default=False)(run_lane)
