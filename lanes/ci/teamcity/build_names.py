"""Gives each machine's build an id and a name that TeamCity accepts.

TeamCity demands that both are unique in the project, whatever their case.
"""

import re
from collections import Counter
from collections.abc import Collection

from lanes.pipeline.layout import Machine
from lanes.report.sanitize import one_line
from lanes.text import checksum

# An id has at most 80 characters, and TeamCity puts the project's own id before it:
# https://www.jetbrains.com/help/teamcity/identifier.html
_MAX_ID_LENGTH = 50
_MAX_NAME_LENGTH = 150


def build_ids(machines: Collection[Machine]) -> dict[str, str]:
    """Return the id of each machine's build, such as Main_linux_3_12, keyed by the machine's id."""
    ids = {}
    for machine in machines:
        # The number of shards is left out, so that a build keeps its history when that number changes.
        stem = machine.id.rpartition("of")[0] if machine.shard else machine.id
        ids[machine.id] = re.sub(r"[.-]", "_", stem).capitalize()
    uses = Counter(ids.values())
    for machine_id, build_id in ids.items():
        if uses[build_id] > 1 or len(build_id) > _MAX_ID_LENGTH:
            suffix = f"_{checksum(machine_id)}"
            ids[machine_id] = build_id[: _MAX_ID_LENGTH - len(suffix)] + suffix
    return ids


def build_names(machines: Collection[Machine]) -> dict[str, str]:
    """Return the name of each machine's build, keyed by the machine's id."""
    names = {machine.id: one_line(machine.name, _MAX_NAME_LENGTH) for machine in machines}
    uses = Counter(name.lower() for name in names.values())
    for machine_id, name in names.items():
        if uses[name.lower()] > 1:
            names[machine_id] = f"{name} [{machine_id}]"
    return names
