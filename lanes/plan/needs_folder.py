"""Where in `$LANES_NEEDS` a job finds the artifacts of each job that it waits for.

Scripts spell these paths out, so they follow from the definitions alone, and not from what a run selects.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable

from lanes.config.job_template import JobTemplate, matrix_names
from lanes.plan.catalog import Catalog, Entry
from lanes.text import safe_name

_MAX_NAME_BYTES = 255


def needs_layout(catalog: Catalog, entry: Entry, unique_folder: Callable[[str], str]) -> dict[str, str]:
    """Return the folder of each cell that `entry` may wait for, by the cell's id.

    It is `<job>` where the definitions pair `entry` with one cell of that job, and else `<job>/<cell>`.
    `unique_folder` gives a name for an id, for the cells whose own names cannot be told apart.
    """
    by_job: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
    for template in (*catalog.awaited(entry, "needs"), *catalog.awaited(entry, "after")):
        cells = (*catalog.agreeing(template, entry.cell), *catalog.agreeing(template, entry.cell, as_defined=True))
        by_job[_job_folder(template.family)].update((cell.id, cell) for cell in cells)

    layout = {}
    for folder, paired in by_job.items():
        if len(paired) == 1 and not any(_has_open_axis(cell.template, entry) for cell in paired.values()):
            layout.update(dict.fromkeys(paired, folder))
            continue
        names = {id: safe_name(cell.label) for id, cell in paired.items() if cell.label}
        uses = Counter(names.values())
        for id in paired:
            is_distinct = id in names and uses[names[id]] == 1
            layout[id] = f"{folder}/{names[id] if is_distinct else unique_folder(id)}"
    return layout


def _job_folder(name: str) -> str:
    """Return the job's name as it is, if a folder can have that name."""
    if "/" in name or not name.strip(".") or len(os.fsencode(name)) > _MAX_NAME_BYTES:
        return safe_name(name)
    return name


def _has_open_axis(awaited: JobTemplate, entry: Entry) -> bool:
    """Return whether the matrix has an axis that `entry` lacks, to which `--matrix` or a command can add values."""
    if awaited.matrix is None:
        return False
    if awaited.matrix.axes:
        return not awaited.matrix.axes.keys() <= entry.cell.keys()
    return entry.cell.keys().isdisjoint(matrix_names(awaited.matrix))
