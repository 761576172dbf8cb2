"""Loads Lanes' code into tox and Hatch. It is installed as `sitecustomize`, so it works however a job starts them.

tox finds plugins through the entry points on its import path. The plugin's folder is added only for these two tools,
because `pip freeze` would list the plugin in any other process.
"""

import os
import sys


def _tool_name() -> str:
    """Return the program or the `-m` module that this process runs. Before Python 3.10, any module may be tox."""
    program: str = getattr(sys, "argv", [""])[0]
    if program != "-m":
        return os.path.basename(program)
    command = getattr(sys, "orig_argv", None)
    return str(command[-len(sys.argv)]).removeprefix("-m") if command else "tox"


if __name__ == "sitecustomize" and _tool_name() in ("tox", "hatch"):
    sys.path.append(os.path.join(os.path.dirname(__file__), "plugin"))
    if _tool_name() == "hatch":
        import importlib

        importlib.import_module("lanes_hooks.hatch_hook").install()
