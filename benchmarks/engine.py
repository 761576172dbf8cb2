"""Times planning and scheduling beside go-task and Nox."""

from collections.abc import Iterator
from pathlib import Path
from shutil import which

from benchmarks.harness import BIN, LANES, Cost, Row, command, scaling_row, time_in_turns

# The program is named by its path, because go-task has a built-in `true` that starts no process.
TRUE = which("true")


def write_lanes(folder: Path, commands: list[str]) -> Path:
    """Create a project whose main lane has one job for each command."""
    folder.mkdir()
    jobs = "".join(f"      j{number}: {{run: {run}}}\n" for number, run in enumerate(commands))
    (folder / "lanes.yaml").write_text(f"lanes:\n  main:\n    jobs:\n{jobs}")
    return folder


def write_peers(folder: Path, count: int) -> Path:
    """Create a project with `count` no-op tasks for go-task, and as many no-op sessions for Nox."""
    folder.mkdir()
    names = [f"j{number}" for number in range(count)]
    tasks = "".join(f"  {name}: {{cmds: [{TRUE}]}}\n" for name in names)
    (folder / "Taskfile.yml").write_text(f"version: '3'\ntasks:\n  all: {{deps: [{', '.join(names)}]}}\n{tasks}")
    sessions = "".join(f"@nox.session(python=False)\ndef {name}(session): session.run('{TRUE}')\n" for name in names)
    (folder / "noxfile.py").write_text(f"import nox\n{sessions}")
    return folder


def rows(folder: Path) -> Iterator[Row]:
    ours, peers = write_lanes(folder / "100", [f"[{TRUE}]"] * 100), write_peers(folder / "peers", 100)
    many = write_lanes(folder / "1000", [f"[{TRUE}]"] * 1000)

    plan, nox, task, more = time_in_turns(
        command([LANES, "plan"], ours),
        command([BIN / "nox", "-l"], peers),
        command([BIN / "task", "--list-all"], peers),
        command([LANES, "plan"], many),
        rounds=15,
    )
    yield Row("plan 100 jobs", plan, "`nox -l`", nox, max_ratio=0.75)
    yield Row("plan 100 jobs", plan, "go-task's list", task)
    yield scaling_row("plan 1,000 jobs", more, plan)

    run, task, more = time_in_turns(
        command([LANES, "run", "-j", "4"], ours),
        command([BIN / "task", "-C", "4", "all"], peers),
        command([LANES, "run", "-j", "4"], many),
        rounds=15,
    )
    [nox] = time_in_turns(command([BIN / "nox", "-j", "4", "--allow-parallel"], peers), rounds=1, warm_up=False)
    yield Row("100 no-op jobs, 4 at a time", run, "go-task", task, max_ratio=1.5)
    yield Row("100 no-op jobs, 4 at a time", run, "`nox -j 4`", nox, max_ratio=0.05)
    yield scaling_row("1,000 no-op jobs", more, run)

    uneven = write_lanes(folder / "uneven", ["[sleep, 0.8]"] * 15 + ["[sleep, 4]"])
    [second_run] = time_in_turns(command([LANES, "run", "-j", "4"], uneven), rounds=3)
    yield Row(
        "15 jobs of 0.8 s and a last one of 4 s, second run", second_run, "the optimum", Cost(4.0), max_ratio=1.12
    )
    uneven = write_lanes(folder / "more uneven", ["[sleep, 0.8]"] * 150 + ["[sleep, 4]"] * 10)
    [more] = time_in_turns(command([LANES, "run", "-j", "4"], uneven), rounds=1)
    yield scaling_row("150 and 10 such jobs, second run", more, second_run)
