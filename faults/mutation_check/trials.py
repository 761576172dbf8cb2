"""Tries a series of mutations of one project, with Lanes and with the references."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from faults.mutation_check.changed_runs import ChangedRuns
from faults.mutation_check.mutations import Mutation, draw_mutations
from faults.mutation_check.projects import Checkout, project_of
from faults.mutation_check.references import References
from faults.mutation_check.verdicts import Oracle, Verdict, difference

LANES = "lanes run --changed"
TESTMON = "pytest-testmon"


class Options(NamedTuple):
    tools: tuple[str, ...] = (LANES, TESTMON)
    workers: int = 2
    evidence: Path | None = None


class Answer(NamedTuple):
    """How one tool has done on one mutation."""

    is_false_green: bool
    difference: str | None
    files_run: int

    @property
    def is_wrong(self) -> bool:
        return self.is_false_green or self.difference is not None


class Trial(NamedTuple):
    """One mutation, and what each tool has made of it."""

    project: str
    mutation: Mutation
    oracle: Oracle
    files: int  # How many files have tests.
    answers: dict[str, Answer]


def run_series(seeds: Sequence[int], options: Options) -> list[Trial]:
    """Try these seeds, which belong to one project, in order, and print a line for each.

    Lanes keeps its record throughout. It runs after each mutation and again after each revert, as it would for a user.
    """
    project = project_of(seeds[0])
    trials = []
    with tempfile.TemporaryDirectory(prefix="mutations-") as folder:
        references = References(project, Path(folder, "references"))
        checkout = Checkout(project, Path(folder, "lanes"))
        unchanged = references.oracle(Mutation(0, "none", "", {}))
        if not (unchanged.full.is_green and unchanged.per_file.is_green):
            raise RuntimeError(f"{project.name} is red without a mutation: {unchanged}")
        lanes = ChangedRuns(checkout, options.workers)
        if LANES in options.tools and (problem := difference(lanes.run(), unchanged, reports_every_test=True)):
            raise RuntimeError(f"In Lanes' first run of {project.name}, {problem}:\n{lanes.log.read_text()}")
        for mutation in draw_mutations(seeds, checkout.root):
            oracle = references.oracle(mutation)
            answers = {}
            if LANES in options.tools:
                answers[LANES] = _try_lanes(lanes, checkout, mutation, oracle, unchanged, options.evidence)
            if TESTMON in options.tools:
                answers[TESTMON] = _judge(references.testmon(mutation), oracle, reports_every_test=False)
            files = len(unchanged.full.files | oracle.per_file.files)
            trials.append(Trial(project.name, mutation, oracle, files, answers))
            print(_describe(trials[-1]), flush=True)
    return trials


def _try_lanes(
    lanes: ChangedRuns, checkout: Checkout, mutation: Mutation, oracle: Oracle, unchanged: Oracle, evidence: Path | None
) -> Answer:
    def keep_evidence(name: str) -> None:
        if evidence:
            shutil.rmtree(evidence / name, ignore_errors=True)
            shutil.copytree(checkout.root.parent, evidence / name, symlinks=True)

    with checkout.changed(mutation.contents, keep_times=mutation.keeps_times):
        # Lanes loads every conftest.py before any test file, so one that replaces a function also removes its doctest.
        answer = _judge(lanes.run(), oracle, reports_every_test=mutation.kind != "conftest.py")
        if answer.is_wrong:
            keep_evidence(str(mutation.seed))
    if problem := difference(lanes.run(), unchanged, reports_every_test=True):
        keep_evidence(f"{mutation.seed}-reverted")
        return answer._replace(difference=answer.difference or f"after the revert, {problem}")
    return answer


def _judge(verdict: Verdict, oracle: Oracle, reports_every_test: bool) -> Answer:
    return Answer(
        is_false_green=verdict.is_green and not oracle.full.is_green,
        difference=difference(verdict, oracle, reports_every_test),
        files_run=len(verdict.files_run),
    )


def _describe(trial: Trial) -> str:
    full = trial.oracle.full
    state = "green" if full.is_green else "hung" if full.has_hung else f"red, {len(full.failed)} failed"
    is_wrong = LANES in trial.answers and trial.answers[LANES].is_wrong
    lines = [f"{'FAIL' if is_wrong else 'ok  '} {trial.mutation.seed}: {trial.project}, {trial.mutation} ({state})"]
    for tool, answer in trial.answers.items():
        if answer.is_wrong:
            problems = ["a false green" * answer.is_false_green, answer.difference]
            lines.append(f"       {tool}: {'; '.join(filter(None, problems))}")
    return "\n".join(lines)
