"""Makes coverage.py's report on combined data, with the project's own settings. This needs the `coverage` extra."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from functools import cache
from pathlib import Path

import coverage
from coverage.exceptions import NoDataError, NoSource, NotPython
from coverage.files import PathAliases
from coverage.report_core import get_analysis_to_report
from coverage.results import Numbers, should_fail_under

from lanes.combined_coverage.record import MeasuredFile, UnusableCoverage
from lanes.injected.coverage_measurements import source_checksum
from lanes.results import Coverage, FileCoverage
from lanes.run_dir import COVERAGE_DATA, COVERAGE_XML
from lanes.text import list_briefly


class SourcesDiffer(UnusableCoverage):
    """The checkout lacks measured files, or has other versions of them."""


@cache
def configured_threshold(root: Path) -> float:
    """Return the `fail_under` of the project's coverage.py settings, or 0. Raise `UnusableCoverage` if they are bad."""
    with _project_settings(root, data_file=None) as cov:
        threshold = float(cov.config.fail_under)
        should_fail_under(0, threshold, 0)  # This checks the value.
        return threshold


def make_report(
    root: Path, jobs: Mapping[str, Mapping[str, MeasuredFile]], run_folder: Path, threshold: float
) -> Coverage | None:
    """Combine the files of each job, write the data and `coverage.xml` into the run folder, and judge the total.

    Return None if no file is left to report on. Raise `UnusableCoverage` if there can be no report.
    """
    _require_one_kind(jobs)
    with _project_settings(root, run_folder / COVERAGE_DATA) as cov:
        checksums = _store(cov, jobs)
        try:
            result, numbers = _analyse(cov, checksums)
        except NoDataError:
            return None
        cov.xml_report(outfile=str(run_folder / COVERAGE_XML))
        if threshold:
            result.fail_under = threshold
            result.verdict = "missed" if should_fail_under(result.percent, threshold, numbers.precision) else "met"
    return result


@contextmanager
def _project_settings(root: Path, data_file: Path | None) -> Iterator[coverage.Coverage]:
    """Yield a `Coverage` with the project's settings and plugins, and turn its errors into `UnusableCoverage`."""
    sys.path.append(str(root))  # coverage.py's command line also finds a plugin that is part of the project.
    try:
        with chdir(root), warnings.catch_warnings(action="ignore"):
            cov = coverage.Coverage(data_file=data_file)
            cov.get_data()  # This loads the plugins, which may change the settings.
            yield cov
    except ModuleNotFoundError as error:
        raise UnusableCoverage(
            f"the project's coverage.py settings need the module {error.name}. "
            f"Install it for the Python that runs Lanes, which is {sys.executable}"
        ) from None
    except NotPython as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise UnusableCoverage(f"{error}. If that is newer syntax than Python {version} has, run Lanes on it") from None
    except (coverage.CoverageException, OSError) as error:
        raise UnusableCoverage(str(error)) from None
    finally:
        sys.path.remove(str(root))


def _require_one_kind(jobs: Mapping[str, Mapping[str, MeasuredFile]]) -> None:
    with_arcs = [job for job, files in jobs.items() if any(file.arcs for file in files.values())]
    with_lines = [job for job, files in jobs.items() if any(file.lines for file in files.values())]
    if with_arcs and with_lines:
        raise UnusableCoverage(
            f"{list_briefly(with_arcs, 3)} measured branches and {list_briefly(with_lines, 3)} only lines, which "
            "coverage.py cannot combine. Set 'branch' in its settings, for all jobs"
        )


def _store(cov: coverage.Coverage, jobs: Mapping[str, Mapping[str, MeasuredFile]]) -> dict[str, set[str]]:
    """Put the jobs' files into the data of `cov`, and return the checksums that they had, by absolute path."""
    aliases = PathAliases(relative=cov.config.relative_files)
    for canonical, *patterns in cov.config.paths.values():
        for pattern in patterns:
            aliases.add(pattern, canonical)
    combined: dict[str, MeasuredFile] = {}
    checksums: dict[str, set[str]] = {}
    for files in jobs.values():
        for name, file in files.items():
            path = name if cov.config.relative_files else os.path.abspath(name)
            path = aliases.map(path) if cov.config.paths else path
            combined.setdefault(path, MeasuredFile(checksum=file.checksum)).add(file)
            checksums.setdefault(os.path.realpath(path), set()).add(file.checksum)
    data = cov.get_data()
    if any(file.arcs for file in combined.values()):
        data.add_arcs({path: file.arcs for path, file in combined.items() if file.arcs})
    else:
        data.add_lines({path: file.lines for path, file in combined.items() if file.lines})
    data.touch_files(combined)
    data.add_file_tracers({path: file.plugin for path, file in combined.items() if file.plugin})
    return checksums


def _analyse(cov: coverage.Coverage, checksums: Mapping[str, set[str]]) -> tuple[Coverage, Numbers]:
    """Return the totals, and a row for each file that the project's settings report on."""
    differing = {path for path, measured in checksums.items() if measured != {source_checksum(path)}}
    total = Numbers(precision=cov.config.precision)
    rows = []
    try:
        if cov.config.ignore_errors:
            _require_readable(cov, differing)
        for reporter, analysis in get_analysis_to_report(cov, None):
            if os.path.realpath(reporter.filename) in differing:
                raise NoSource
            numbers = analysis.numbers
            total += numbers
            rows.append(
                FileCoverage(
                    path=reporter.relative_filename(),
                    percent=numbers.pc_covered,
                    statements=numbers.n_statements,
                    missing=analysis.missing_formatted(branches=True),
                )
            )
    except NoSource:
        raise SourcesDiffer(list_briefly(sorted(map(os.path.relpath, differing)))) from None
    result = Coverage(
        percent=total.pc_covered,
        display=total.pc_covered_str,
        statements=total.n_statements,
        covered_statements=total.n_executed,
        branches=total.n_branches,
        covered_branches=total.n_executed_branches,
        files=rows,
    )
    return result, total


def _require_readable(cov: coverage.Coverage, differing: set[str]) -> None:
    """Raise coverage.py's error for a file that `ignore_errors` would drop from the total, although no job would have.

    That is a file that has changed or gone since it was measured, or that a job has run with a newer Python's syntax.
    """
    data = cov.get_data()
    paths = [path for path in data.measured_files() if data.lines(path) or os.path.realpath(path) in differing]
    cov.config.ignore_errors = False
    if paths:
        with suppress(NoDataError):  # The settings omit all of these files.
            for _ in get_analysis_to_report(cov, paths):
                pass
    cov.config.ignore_errors = True
