"""Gets the pytest plugin into a job's processes, with nothing installed in the tested environment."""

import os
from collections.abc import Mapping
from pathlib import Path

from lanes import injected

_PACKAGE = "lanes_injected"
_MODULES = ("pytest_plugin.py", "pytest_results.py", "shares.py")


def install(folder: Path) -> Path:
    """Returns the entry for `PYTHONPATH`.

    Coverage must not measure the plugin: it would skew the total, and be gone when the data is reported. Coverage
    leaves out what lies below a `pyvenv.cfg`. Its older releases leave out a module whose `__file__` is not real.
    """
    package = folder / "plugin" / _PACKAGE
    package.mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    for name in _MODULES:
        source = Path(injected.__file__).with_name(name).read_text("utf-8")
        (package / name).write_text(f'{source}__file__ = "<lanes>/{name}"\n', "utf-8")
    return package.parent


def plugin_env(env: Mapping[str, str], path_entry: str) -> dict[str, str]:
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [path_entry, env.get("PYTHONPATH")])),
        "PYTEST_PLUGINS": ",".join(filter(None, [env.get("PYTEST_PLUGINS"), f"{_PACKAGE}.pytest_plugin"])),
    }
