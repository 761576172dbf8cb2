"""Loads Lanes' pytest plugin into a job's processes, with nothing installed in the tested environment."""

import os
from pathlib import Path

from msgspec.structs import replace

from lanes import injected
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.system.pythonpath import keep_entries

_PACKAGE = "lanes_injected"
_MODULES = ("pytest_*.py", "grouping.py", "partition.py")


def install_plugin(folder: Path) -> Path:
    """Copy the plugin into `folder`, and return the entry that `PYTHONPATH` needs to import it.

    coverage.py must not measure the plugin, which would skew the total and be gone when the data is reported. It
    leaves out whatever lies below a `pyvenv.cfg`. Its older releases leave out a module whose `__file__` is not real.
    """
    package = folder / "plugin" / _PACKAGE
    package.mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    for pattern in _MODULES:
        for module in Path(injected.__file__).parent.glob(pattern):
            source = module.read_text("utf-8")
            (package / module.name).write_text(f'{source}__file__ = "<lanes>/{module.name}"\n', "utf-8")
    return package.parent


def with_plugin(process: ProcessSpec, supervisor: Supervisor, path_entry: str) -> ProcessSpec:
    """Return the process with the variables that make pytest load the plugin from `path_entry`."""
    env = supervisor.env | process.env
    added = {
        "PYTHONPATH": os.pathsep.join(filter(None, [path_entry, env.get("PYTHONPATH")])),
        "PYTEST_PLUGINS": ",".join(filter(None, [env.get("PYTEST_PLUGINS"), f"{_PACKAGE}.pytest_plugin"])),
    }
    return replace(process, command=keep_entries(process.command, path_entry), env=process.env | added)
