"""Gets the pytest plugin into a job's processes, with nothing installed in the tested environment."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes import injected
from lanes.engine.protocols import ProcessSpec

if TYPE_CHECKING:
    from lanes.engine.supervisor import Supervisor

_PACKAGE = "lanes_injected"
_MODULES = ("pytest_*.py", "split_groups.py", "partition.py")
# Only where a shell takes it for an assignment, so that the text of `grep PYTHONPATH=` stays as it is.
_SETS_PATH = r"""(?mx)
    ( (?: ^ | [;&|] | (?<!\w)\( | (?: [{!] | \b(?:if|then|else|do|time|env|export) )[ \t] ) [ \t]*
      (?: \w+= (?: "[^"]*" | '[^']*' | [^\s"'] )* [ \t]+ )*? PYTHONPATH= )
    ( (?: "" | '' )? (?= [\s;&|)] | $ ) )?
"""


def install(folder: Path) -> Path:
    """Returns the entry for `PYTHONPATH`.

    Coverage must not measure the plugin: it would skew the total, and be gone when the data is reported. Coverage
    leaves out what lies below a `pyvenv.cfg`. Its older releases leave out a module whose `__file__` is not real.
    """
    package = folder / "plugin" / _PACKAGE
    package.mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    for pattern in _MODULES:
        for module in Path(injected.__file__).parent.glob(pattern):
            source = module.read_text("utf-8")
            (package / module.name).write_text(f'{source}__file__ = "<lanes>/{module.name}"\n', "utf-8")
    return package.parent


def with_plugin(supervisor: Supervisor, launch: ProcessSpec, path_entry: str) -> ProcessSpec:
    env = supervisor.env | launch.env
    added = {
        "PYTHONPATH": os.pathsep.join(filter(None, [path_entry, env.get("PYTHONPATH")])),
        "PYTEST_PLUGINS": ",".join(filter(None, [env.get("PYTEST_PLUGINS"), f"{_PACKAGE}.pytest_plugin"])),
    }
    # A copy's guard against imports from the checkout has to stay too, or the job could pass on unpatched code.
    the_jobs = (supervisor.ctx.env | supervisor.executor.env).get("PYTHONPATH", "").split(os.pathsep)
    ours = os.pathsep.join(entry for entry in added["PYTHONPATH"].split(os.pathsep) if entry not in the_jobs)
    command = launch.command
    if isinstance(command, str):
        command = keeping_path(command, shlex.quote(ours))
    else:
        command = [keeping_path(item, ours) for item in command]
    return replace(launch, command=command, env=launch.env | added)


def keeping_path(text: str, entries: str) -> str:
    """Puts them first wherever the text sets `PYTHONPATH`. An empty value adds no empty entry, which means `.`."""
    if "PYTHONPATH=" not in text:
        return text
    return re.sub(_SETS_PATH, lambda found: found[1] + entries + os.pathsep * (found[2] is None), text)
