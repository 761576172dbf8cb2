"""Decides where in `$LANES_NEEDS` a job finds the artifacts of each job that it waits for.

Users write these paths into their scripts. So the paths depend only on the config, and not on what a run selects.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable

from lanes.config.job_template import JobTemplate, matrix_names
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.request import PlannedJob
from lanes.text import safe_name

_MAX_NAME_BYTES = 255


class NeedsLayouts:
    """Works out the layout of `$LANES_NEEDS` for the jobs of one plan.

    The cells of a matrix often wait for the same cells of another. They share one layout, which is worked out once.
    If two cells would get the same name, `unique_folder` is called to make a name from each cell's id.
    """

    def __init__(self, catalog: Catalog, unique_folder: Callable[[str], str]) -> None:
        self._catalog = catalog
        self._unique_folder = unique_folder
        self._layouts: dict[tuple[tuple[str, ...], ...], dict[str, str]] = {}

    def layout_for(self, job: PlannedJob) -> dict[str, str]:
        """Return, by cell id, the subfolder in which the job finds the artifacts of each awaited cell.

        The folder is `<job>` if the config pairs the job with exactly one cell of that job, and otherwise
        `<job>/<cell>`. The caller must not change the result.
        """
        catalog = self._catalog
        entry = catalog.entries[job.id]
        cells = []
        for template in catalog.awaited(entry, "needs") + catalog.awaited(entry, "after"):
            cells += catalog.matching_cells(template, entry.cell)
            cells += catalog.matching_cells(template, entry.cell, as_defined=True)
        key = (job.needs, job.after, tuple(entry.cell), tuple([cell.id for cell in cells]))
        if key not in self._layouts:
            # The config does not name the jobs that only `requires` or a notification makes it wait for.
            unnamed = {job_id: self._unique_folder(job_id) for job_id in (*job.needs, *job.after)}
            self._layouts[key] = unnamed | self._folders_of(cells, entry)
        return self._layouts[key]

    def _folders_of(self, cells: list[JobCell], entry: JobCell) -> dict[str, str]:
        """Return the subfolder of each of the cells that the config pairs with `entry`."""
        cells_by_folder: defaultdict[str, dict[str, JobCell]] = defaultdict(dict)
        for cell in cells:
            cells_by_folder[_job_folder(cell.template.family)][cell.id] = cell

        layout = {}
        for folder, paired in cells_by_folder.items():
            if len(paired) == 1 and not any(_has_open_axis(cell.template, entry) for cell in paired.values()):
                layout.update(dict.fromkeys(paired, folder))
                continue
            names = {cell.id: safe_name(cell.label) for cell in paired.values() if cell.label}
            name_counts = Counter(names.values())
            for cell_id in paired:
                name = names.get(cell_id)
                if name is None or name_counts[name] > 1:
                    name = self._unique_folder(cell_id)
                layout[cell_id] = f"{folder}/{name}"
        return layout


def _job_folder(name: str) -> str:
    """Return the job's name unchanged if a folder can have that name, and otherwise a safe form of it."""
    if "/" in name or not name.strip(".") or len(os.fsencode(name)) > _MAX_NAME_BYTES:
        return safe_name(name)
    return name


def _has_open_axis(awaited: JobTemplate, entry: JobCell) -> bool:
    """Return whether the awaited job's matrix has an axis that the waiting cell `entry` lacks.

    `--matrix` or a `{from: COMMAND}` can add values to such an axis, so another run may pair `entry` with more cells.
    """
    if awaited.matrix is None:
        return False
    if awaited.matrix.axes:
        return not awaited.matrix.axes.keys() <= entry.cell.keys()
    return entry.cell.keys().isdisjoint(matrix_names(awaited.matrix))
