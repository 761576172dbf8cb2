"""Loads the assertion files of a job and of its turns, and grades each against its part of the transcript."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.errors import JobError
from lanes.trajectory.assertion_files import AssertionFile, load_files, may_grade_transcript
from lanes.trajectory.grade import Grade, GradedFile, Grader
from lanes.trajectory.transcripts.turns import single_turn


class JobAssertions:
    """A job's assertion files. Loading them raises `UsageError` if a path has none."""

    def __init__(self, job: Job, base: Path) -> None:
        self._job = job
        self.whole = load_files(job.assertions.path, base) if job.assertions else []
        self._by_turn: dict[int, list[AssertionFile]] = {}
        for number, turn in enumerate(job.agent.turns if job.agent else (), 1):
            self._by_turn[number] = load_files(turn.assertions, base)
        self._all = [file for files in (self.whole, *self._by_turn.values()) for file in files]

    def require_a_check_of_the_transcript(self, environ: Mapping[str, str]) -> None:
        """Raise `JobError` if neither a rule nor a judge would look at the job's transcript."""
        if not self._job.judge and not may_grade_transcript(self._all, environ):
            raise JobError("nothing would check its transcript: no assertion file that runs has 'trajectory' rules.")

    def require_valid_files(self) -> None:
        """Raise `JobError` for the first file that cannot be used. This is cheaper before an agent has run."""
        for file in self._all:
            if file.problem:
                raise JobError(file.problem)
        for number, files in self._by_turn.items():
            for file in files:
                if file.assertion and not file.assertion.trajectory:
                    raise JobError(f"{file.name} is a live check, which cannot be about turn {number}.")

    def grade(self, grader: Grader) -> Iterator[GradedFile]:
        """Yield the results of each turn's files, and then those of the files about the whole conversation."""
        for number, files in self._by_turn.items():
            part = grader.transcript and single_turn(grader.transcript, number)
            unusable_grade = grader.unusable_transcript_grade
            if part is None and unusable_grade is None:
                unusable_grade = Grade("inconclusive", f"the conversation ended before turn {number}")
            turn_grader = replace(grader, transcript=part, unusable_transcript_grade=unusable_grade, turn=number)
            yield from turn_grader.cases(files)
        yield from grader.cases(self.whole)
