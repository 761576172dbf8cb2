"""Writes the project that a round runs. Its jobs record what they really did in marker files outside the project."""

import json
from pathlib import Path
from random import Random

from faults import sample_session, sample_suite
from faults.scenario import Job, Scenario

SECRET = "hunter2-Zq81/vT+k3y-0f-the-r0und"
CASES = 3  # The number of cases in the JUnit file of a job other than the suite.

_CHILDREN = "sleep 600 & setsid sleep 600 &"
_CHILD_WITHOUT_VARIABLES = "env -i setsid sleep 600 &"
_LEAKS = """
echo "$TOKEN"; printf %s "$TOKEN" | base64; echo "$TOKEN" > out/leak.txt; echo "$TOKEN" > "$LANES_JOB_DIR/leak.txt"
printf %s "${TOKEN:0:9}"; sleep 0.01; echo "${TOKEN:9}"
"""


def evidence(job: Job) -> str:
    """Return the line that the job prints and puts in its artifact before it writes its `start` marker."""
    return f"evidence of {job.kind}"


def artifact(job: Job) -> str:
    return f"out/{job.kind}.txt"


def write(root: Path, scenario: Scenario, image: str) -> None:
    """Write the scenario's lanes.yaml, and the files that its jobs need, into `root`.

    The jobs that keep something for later runs pass until `edit` is called.
    """
    jobs = {}
    for job in scenario.jobs:
        jobs[str(job.kind)] = _definition(root, job, scenario, image)
        # This follow-up job's marker proves that Lanes had finished with the job before it.
        jobs[f"after-{job.kind}"] = {"after": job.kind, "run": _write_marker(job, "finished")}
    config = {"publish": {"to": "../published"}, "lanes": {"main": {"jobs": jobs}}}
    (root / "lanes.yaml").write_text(json.dumps(config, indent=1))
    (root / "input").write_text("0")


def edit(root: Path, scenario: Scenario) -> None:
    """Change the inputs of the cached job, the suite and the session, so that each has the scenario's ending."""
    for job in scenario.jobs:
        if job.kind == "suite":
            sample_suite.write_library(root, broken_tests(scenario), revision=2)
        elif job.kind == "cached" and not job.passes:
            (root / "input").write_text("1")
        elif job.kind == "session" and not job.passes:
            sample_session.write_wheel(root, exit_code=1)


def broken_tests(scenario: Scenario) -> dict[str, str]:
    """Return the tests that `edit` breaks, each with the way in which it does."""
    suite = scenario.job("suite")
    if not suite or suite.ending != "failed test":
        return {}
    return {sample_suite.FAILING_TEST: Random(scenario.seed).choice(sample_suite.BREAKS)}


def _definition(root: Path, job: Job, scenario: Scenario, image: str) -> dict[str, object]:
    """Return the job's keys for lanes.yaml, and write any file that the job needs."""
    opening = f"mkdir -p out; echo {evidence(job)}; echo {evidence(job)} > {artifact(job)}"
    keys: dict[str, object] = {
        "artifacts": [artifact(job)],
        "teardown": _write_marker(job, "teardown"),
        "pass_env": ["MARKS"],
    }
    pause = 600 if job.ending in ("hang", "timeout") else job.pause
    code = str(int(job.ending == "exit 1"))
    before, after = "", ""
    match job.kind:
        case "plain":
            # Once a slot and the main process are both dead, Lanes finds a job's process only by its variables.
            findable = "killed tree" not in scenario.faults and not {"killed slot", "SIGKILL"} <= scenario.faults
            before = _CHILDREN + _CHILD_WITHOUT_VARIABLES * findable
            if job.ending == "flaky":
                keys["retries"], after = 1, "[ -e tried ] || { : > tried; exit 1; }"
            if job.ending == "timeout":
                keys["timeout"] = "0.5s"
        case "junit":
            keys["junit"] = ["report.xml"]
            (root / "report.xml").write_text(_report(job.kind, failing=False))  # as if from an earlier run
            after = "" if job.ending == "stale" else f"printf %s '{_written_report(job, scenario)}' > report.xml"
        case "secret":
            keys["secrets"] = ["TOKEN"]
            # A masked artifact cannot be handed on, so it makes the run red. The other rounds can show a false green.
            if scenario.seed % 2:
                keys["artifacts"] = [artifact(job), "out/leak.txt"]
            before, after = _LEAKS, f'printf \'{_written_report(job, scenario)}\' "$TOKEN" > "$LANES_JUNIT"'
        case "cached":
            # The jobs beside it write files that they do not declare.
            keys |= {"cache": True} if scenario.observed else {"inputs": ["input"], "trust_inputs": True}
            code = '"$(cat input)"'
        case "suite":
            sample_suite.write_tests(root, pause / 2)
            sample_suite.write_library(root, broken={})
            keys |= {"suite": "pytest", "workers": 2, "worker_mode": scenario.worker_mode}
            return keys | {"setup": opening, "run": ["python", "-m", "pytest", "-q"]}
        case "session":
            # The default backend puts pip into the environment, which is slower and does not fit on the small disk.
            sample_session.write_session(root, "uv" if scenario.disk or scenario.seed % 4 else None)
            sample_session.write_wheel(root, exit_code=0)
            return keys | {"setup": f"{opening}; {_write_marker(job, 'start')}", "nox": "check"}
        case "container":
            service = {"image": image, "command": "echo serving; sleep 600", "ready": {"log": "serving"}}
            script = f"{opening}; {_CHILDREN} sleep {pause}; echo last line; exit {code}"
            return {"container": image, "services": {"db": service}, "run": script, "artifacts": [artifact(job)]}
    if job.is_repeated:
        keys |= {"repeat": 2, "teardown": f"[ $LANES_TRIAL = 1 ] || {keys['teardown']}"}
        before += "[ $LANES_TRIAL = 2 ] || exit 0"
    lines = [
        opening,
        before,
        _write_marker(job, "start"),
        f"sleep {pause}",
        after,
        _write_marker(job, "end"),
        f"exit {code}",
    ]
    return keys | {"run": "\n".join(lines)}


def _write_marker(job: Job, name: str) -> str:
    """Return a shell command that writes one of the job's marker files."""
    return f'echo $$ > "$MARKS/{job.kind}.{name}"'


def _written_report(job: Job, scenario: Scenario) -> str:
    """Return the JUnit XML that the job writes, which is cut short if its ending is `truncated`."""
    report = _report(job.kind, failing=job.ending == "failed test")
    return report[: Random(scenario.seed).randrange(len(report))] if job.ending == "truncated" else report


def _report(kind: str, failing: bool) -> str:
    """Return JUnit XML with a `%s` in its last case, where the `secret` job inserts the secret."""
    bodies = [""] * (CASES - 1) + ["<failure/>" * failing + "<system-out>%s</system-out>"]
    cases = (f'<testcase classname="{kind}" name="case_{n}">{body}</testcase>' for n, body in enumerate(bodies))
    return f"<testsuite>{''.join(cases)}</testsuite>"
