"""Runs scripts that print the Test Anything Protocol (TAP). Each script is one test id, with a case for each result."""

import re
from collections.abc import Iterable, Iterator, Sequence

from lanes.api import Batch, BatchCommand, Case, LanesError, SuiteJob, SuiteRunner

_END_MARKER = "# tap runner: exit status"
_END = re.compile(rf"^{_END_MARKER} (\d+)$", re.MULTILINE)
_PLAN = re.compile(r"1\.\.(\d+)\s*(?:#\s*(.*))?")
_RESULT = re.compile(r"(?P<not>not )?ok\b\s*(?P<number>\d*)[\s-]*(?P<text>.*)")
_DIRECTIVE = re.compile(r"(?:^|\s)#\s*(SKIP|TODO)\S*\s*(.*)", re.IGNORECASE)

# The arguments are the interpreter's command, and the file lists the scripts. The loop goes on after a failure.
_RUN_SCRIPTS = f"""
while IFS= read -r script; do
    "$@" "./$script" </dev/null
    printf '\\n{_END_MARKER} %s\\n' "$?"
done < "$LANES_TESTS_FILE"
"""


class TapRunner(SuiteRunner):
    """The runner `tap`, for a job such as `run: [sh, "t/*.sh"]`."""

    def list_tests(self, job: SuiteJob) -> Iterable[str]:
        folder = job.root / job.cwd
        pattern = _arguments(job)[-1]
        return sorted(script.relative_to(folder).as_posix() for script in folder.glob(pattern))

    def command_for(self, job: SuiteJob, batch: Batch) -> BatchCommand:
        interpreter = _arguments(job)[:-1]
        return BatchCommand(command=["sh", "-c", _RUN_SCRIPTS, "tap", *interpreter], results="stdout")

    def read_cases(self, job: SuiteJob, batch: Batch, text: str) -> Iterator[Case]:
        # A script that was cut short has no end marker. It gets no case, so Lanes reports it as missing.
        parts = _END.split(text)
        for script, output, exit_status in zip(batch.tests, parts[::2], parts[1::2], strict=False):
            yield from _read_script(script, output, int(exit_status))


def _arguments(job: SuiteJob) -> Sequence[str]:
    if job.command is None or isinstance(job.command, str):
        raise LanesError("give 'run' as a list that ends in a glob for the scripts, such as [sh, 't/*.sh']")
    return job.command


def _read_script(script: str, output: str, exit_status: int) -> list[Case]:
    """Return a case for each result in one script's output, and one more if the script itself went wrong."""
    cases: list[Case] = []
    plan = None
    problem = ""
    for line in output.splitlines():
        if result := _RESULT.fullmatch(line):
            cases.append(_read_result(script, len(cases) + 1, result))
            if result["number"] and int(result["number"]) != len(cases):
                problem = f"result {len(cases)} has the number {result['number']}"
        elif line.startswith("Bail out!"):
            problem = line
        elif line.startswith(("#", " ")) and cases and cases[-1].status == "failed":
            cases[-1].details += f"{line}\n"
        else:
            plan = plan or _PLAN.fullmatch(line)

    if plan is None:
        problem = problem or "it printed no plan, such as 1..3"
    elif int(plan[1]) != len(cases):
        problem = problem or f"it planned {plan[1]} results, but printed {len(cases)}"
    elif exit_status and all(case.status != "failed" for case in cases):
        problem = problem or f"it exited with status {exit_status}"

    if problem:
        cases.append(Case(id=script, classname=script, name="script", status="error", message=problem, output=output))
    elif plan and not cases:
        cases.append(Case(id=script, classname=script, name="script", status="skipped", message=plan[2] or ""))
    return cases


def _read_result(script: str, number: int, result: re.Match[str]) -> Case:
    description = _DIRECTIVE.sub("", result["text"]).strip()
    case = Case(id=script, classname=script, file=script, name=f"{number} {description}".strip(), status="passed")
    directive = _DIRECTIVE.search(result["text"])
    keyword = directive[1].upper() if directive else ""
    if result["not"] and keyword == "TODO":
        case.status = "skipped"
        case.expected_failure = True
    elif result["not"]:
        case.status = "failed"
        case.message = result[0]
    elif directive and keyword == "SKIP":
        case.status = "skipped"
        case.message = directive[2]
    return case
