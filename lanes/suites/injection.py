"""Gets the pytest plugin into a job's processes, with nothing installed in the tested environment."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from lanes import injected

if TYPE_CHECKING:
    from lanes.engine.session import Session

_PACKAGE = "lanes_injected"
_PLUGIN = f"{_PACKAGE}.pytest_plugin"
_COPIES = {
    f"plugin/{_PACKAGE}/__init__.py": "__init__.py",
    f"plugin/{_PACKAGE}/pytest_plugin.py": "pytest_plugin.py",
    f"plugin/{_PACKAGE}/pytest_results.py": "pytest_results.py",
    f"plugin/{_PACKAGE}/shares.py": "shares.py",
    "hook/nox/__init__.py": "nox_hook.py",
}


def install(folder: Path) -> None:
    for target, source in _COPIES.items():
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        (folder / target).write_bytes(Path(injected.__file__).with_name(source).read_bytes())


def plugin_env(session: Session, folder: Path, variables: dict[str, str], coverage_suffix: str) -> dict[str, str]:
    """`variables`, and what makes pytest load the plugin that `install` has put in `folder`."""
    env = session.env
    paths = [session.place.path(folder / "plugin")]
    variables = dict(variables)
    if session.ctx.job.definition.nox:
        inherited = session.ctx.env.get("PYTHONPATH", "").split(os.pathsep)
        guards = [
            path for path in session.workspace.env.get("PYTHONPATH", "").split(os.pathsep) if path not in inherited
        ]
        entries = {"PYTHONPATH": [*paths, *filter(None, guards)], "PYTEST_PLUGINS": [_PLUGIN]}
        orders = {"variables": variables, "entries": entries, "coverage_suffix": coverage_suffix}
        variables["LANES_NOX_HOOK"] = json.dumps(orders)
        paths.append(session.place.path(folder / "hook"))
    return variables | {
        "PYTHONPATH": os.pathsep.join(filter(None, [*paths, env.get("PYTHONPATH")])),
        "PYTEST_PLUGINS": ",".join(filter(None, [env.get("PYTEST_PLUGINS"), _PLUGIN])),
    }
