"""Reads the data files that a job has written, for a job whose coverage.py did not load Lanes' hook.

That happens when a Makefile replaces `PYTHONPATH`, and under `python -I`.
"""

import os
from pathlib import Path

from lanes.combined_coverage.hook_reports import Source
from lanes.combined_coverage.record import MeasuredFile, UnusableCoverage
from lanes.engine.supervisor import Supervisor
from lanes.executors.host import host_files
from lanes.injected.coverage_measurements import source_checksum
from lanes.plan.sharing.coverage_files import CoverageUse
from lanes.workspace.coverage_data import is_data_file

_MAY_BE_STALE = (
    "it added to a data file of an earlier run, and Lanes could not tell the new data from the old. "
    "Let its commands keep Lanes' entries in PYTHONPATH, or run 'coverage erase' first"
)


class WrittenDataFiles:
    """Notes the job's data files when it is created, which is before the job's first command."""

    def __init__(self, supervisor: Supervisor, use: CoverageUse, job_root: str) -> None:
        self._supervisor = supervisor
        self._use = use
        self._job_root = job_root
        self._private_file = supervisor.workspace.env.get("COVERAGE_FILE")
        self._before = self._versions()

    def read(self) -> dict[Source, MeasuredFile]:
        """Return the data in the files that the job has written. Raise `UnusableCoverage` if that cannot be trusted."""
        names = [name for name, version in self._versions().items() if version != self._before.get(name)]
        if names and self._before and self._use.adds_to_earlier_data:
            raise UnusableCoverage(_MAY_BE_STALE)
        if self._private_file:
            paths = [Path(self._private_file).with_name(name) for name in names]
        else:
            paths = list(self._supervisor.executor.fetch_files(names).values())
        measured: dict[Source, MeasuredFile] = {}
        for path in filter(is_data_file, paths):
            for source, file in self._read_file(path).items():
                measured.setdefault(source, MeasuredFile(checksum=source.checksum)).add(file)
        return measured

    def _versions(self) -> dict[str, str]:
        if self._private_file:
            stamps = host_files.stamps(Path(self._private_file).parent, ["*"])
        else:
            globs = [glob for glob in self._use.globs if not glob.startswith(("/", "../"))]
            stamps = self._supervisor.executor.stamps(globs)
        return {name: stamp.content for name, stamp in stamps.items()}

    def _read_file(self, path: Path) -> dict[Source, MeasuredFile]:
        from coverage import CoverageData, CoverageException

        measured = {}
        try:
            data = CoverageData(path)
            data.read()
            for name in data.measured_files():
                source = self._source(name)
                file = measured[source] = MeasuredFile(checksum=source.checksum, plugin=data.file_tracer(name) or "")
                if data.has_arcs():
                    file.arcs.update(data.arcs(name) or ())
                else:
                    file.lines.update(data.lines(name) or ())
        except CoverageException as error:
            raise UnusableCoverage(str(error)) from None
        return measured

    def _source(self, name: str) -> Source:
        path = os.path.normpath(os.path.join(self._job_root, self._supervisor.job.definition.cwd, name))
        on_host = Path(path)
        if on_host.is_relative_to(self._job_root):
            on_host = self._supervisor.workspace.root / on_host.relative_to(self._job_root)
        return Source(path, source_checksum(str(on_host)))
