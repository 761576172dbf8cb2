"""Gives the commands of tox environments as shell text, so that they can be read like those of a script."""

import re
from pathlib import Path

from lanes.config.tox_environments import ToxEnvironments, find_environments
from lanes.config.tox_ini import expand_names
from lanes.errors import UsageError
from lanes.plan.sharing.script_files import read_script
from lanes.plan.sharing.shell_words import Words


def commands_in_environment(folder: Path, name: str, posargs: Words) -> str:
    """Return what tox runs for one environment when it starts in `folder`, with the variables that it sets."""
    environments = _find_or_none(folder)
    if environments is None:
        return ""
    lines = []
    for line in environments.setting(name, "set_env", "setenv"):
        variable, _, value = environments.substitute(line, name, posargs).partition("=")
        # Lanes' tox plugin keeps its own entries in PYTHONPATH, so that assignment makes no difference.
        if variable.strip() != "PYTHONPATH":
            lines.append(f"export {variable.strip()}={value.strip()}")
    if environments.installs_project(name):
        lines.append("pip install .")
    for directory in environments.setting(name, "change_dir", "changedir"):
        lines.append(f"cd {environments.substitute(directory, name, posargs)}")
    return "\n".join(lines + environments.commands(name, posargs))


def commands_in_tox_call(folder: Path, arguments: Words) -> str:
    """Return what a tox command may run. That is every environment, unless `-e` names them without a variable."""
    environments = _find_or_none(folder)
    if environments is None:
        return ""
    options, _, posargs = " ".join(arguments).partition("-- ")
    names = expand_names(",".join(re.findall(r"(?<!\S)-e[ =]?(\S+)", options)))
    if not names or "ALL" in names or "$" in options:
        names = environments.default_names() + environments.other_names()
    return "\n".join(commands_in_environment(folder, name, tuple(posargs.split())) for name in names)


def config_text(folder: Path) -> str:
    """Return the content of the config file that tox reads when it starts in `folder`, or "" if there is none."""
    environments = _find_or_none(folder)
    return read_script(environments.path) if environments else ""


def _find_or_none(folder: Path) -> ToxEnvironments | None:
    """Return tox's environments, or None if its config is absent or broken. tox reports the latter when it runs."""
    try:
        return find_environments(folder)
    except UsageError:
        return None
