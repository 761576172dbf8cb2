"""Loads Lanes' pytest plugin into a job's processes, with nothing installed in the tested environment."""

import os
from pathlib import Path

from msgspec.structs import replace

from lanes import injected
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.injected.install_sitecustomize import install_as_sitecustomize
from lanes.injected.reuse_early_start import EARLY_START
from lanes.system.pythonpath import keep_entries

_PACKAGE = "lanes_injected"
_MODULES = ("pytest_*.py", "grouping.py", "partition.py", "python_calls.py")
_MODULES_FOR_REUSE = (
    *("reuse_*.py", "syscall_*.py", "executed_*.py", "source_*.py", "python_file_watcher.py"),
    *("file_accesses.py", "unpatched_os.py", "build_file_states.py", "value_digests.py"),
)


def install_plugin(folder: Path, is_reusing: bool) -> Path:
    """Copy the plugin into `folder`, and return the entry that `PYTHONPATH` needs to import it.

    coverage.py must not measure the plugin, which would skew the total and be gone when the data is reported. It
    leaves out whatever lies below a `pyvenv.cfg`. Its older releases leave out a module whose `__file__` is not real.
    """
    package = folder / "plugin" / _PACKAGE
    package.mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    if is_reusing:
        (package.parent / EARLY_START).mkdir()
        install_as_sitecustomize("reuse_early_start", package.parent / EARLY_START)
    for pattern in (*_MODULES, *_MODULES_FOR_REUSE) if is_reusing else _MODULES:
        for module in Path(injected.__file__).parent.glob(pattern):
            source = module.read_text("utf-8")
            (package / module.name).write_text(f'{source}__file__ = "<lanes>/{module.name}"\n', "utf-8")
    return package.parent


def with_plugin(process: ProcessSpec, supervisor: Supervisor, path_entry: str, is_reusing: bool) -> ProcessSpec:
    """Return the process with the variables that make pytest load the plugin from `path_entry`."""
    env = supervisor.env | process.env
    entries = path_entry
    plugins = [f"{_PACKAGE}.pytest_plugin"]
    if is_reusing:
        entries = os.pathsep.join([f"{path_entry}/{EARLY_START}", path_entry])
        plugins.append(f"{_PACKAGE}.pytest_reuse")
    added = {
        "PYTHONPATH": os.pathsep.join(filter(None, [entries, env.get("PYTHONPATH")])),
        "PYTEST_PLUGINS": ",".join(filter(None, [env.get("PYTEST_PLUGINS"), *plugins])),
    }
    return replace(process, command=keep_entries(process.command, entries), env=process.env | added)
