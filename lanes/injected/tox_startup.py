"""Makes tox load Lanes' plugin. It is installed as `sitecustomize`, so it works however a job starts tox.

tox finds plugins through the entry points on its import path. The plugin's folder is added only for tox, because
`pip freeze` would list the plugin in any other process.
"""

import os
import sys


def _may_be_tox() -> bool:
    """Return whether this process is `tox` or `python -m tox`. Before Python 3.10, any `python -m` may be."""
    program = getattr(sys, "argv", [""])[0]
    if program == "-m":
        return "tox" in getattr(sys, "orig_argv", ["tox"])
    return os.path.basename(program) == "tox"


if __name__ == "sitecustomize" and _may_be_tox():
    sys.path.append(os.path.join(os.path.dirname(__file__), "plugin"))
