"""Appends a row for each job to a CSV file, so that a spreadsheet can show trends across runs."""

import csv

from lanes.api import Event, Reporter, ReporterOptions, RunFinished, RunStarted


class CsvReporter(Reporter):
    """The reporter `csv`. It writes to the file that $JOBS_CSV names, or to out/jobs.csv in the project."""

    def __init__(self, options: ReporterOptions) -> None:
        self._name = options.environ.get("JOBS_CSV", "out/jobs.csv")

    def handle(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._path = event.root / self._name
            self._path.parent.mkdir(parents=True, exist_ok=True)
        elif isinstance(event, RunFinished):
            with self._path.open("a", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                if file.tell() == 0:
                    writer.writerow(["run", "job", "outcome", "attempts", "tests", "seconds"])
                for job in event.result.jobs:
                    writer.writerow([event.result.id, job.id, job.outcome, job.attempts, job.tests.total, job.seconds])
