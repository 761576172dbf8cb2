"""Times the preparation of `workspace: copy` beside `cp -a` and `git clean -fdx`."""

import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import LANES, Cost, Row, command, time_in_turns
from lanes.system.filesystem import remove_tree
from lanes.workspace.project_copy import ProjectCopier

FILES = 10_000
SETTINGS = ("-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0")
PEER = "cp -a project copy && git -C copy clean -qfdx"


def rows(folder: Path) -> Iterator[Row]:
    project, copy = _project(folder / "project"), folder / "copy"

    def prepare() -> Cost:
        began = time.perf_counter()
        ProjectCopier(project).copy_to(copy)
        return Cost(time.perf_counter() - began)

    def then_remove(side: Callable[[], Cost]) -> Callable[[], Cost]:
        """Wrap `side` so that the copy is removed after each measurement, outside the timed part."""

        def measure() -> Cost:
            cost = side()
            remove_tree(copy)
            return cost

        return measure

    # The project has no ignored files. They would slow only the peer, which copies them before it deletes them.
    for history in ("loose", "packed"):
        if history == "packed":
            _git(project, "gc", "--quiet")
        ours, theirs = time_in_turns(then_remove(prepare), then_remove(command(["sh", "-c", PEER], folder)))
        yield Row(f"a copy of {FILES:,} files, {history} objects", ours, "cp -a, git clean -fdx", theirs, max_ratio=1)

    ours, theirs = time_in_turns(
        command([LANES, "run"], project), command(["sh", "-c", f"{PEER} && rm -rf copy"], folder)
    )
    yield Row("a whole run of a no-op job in that copy", ours, "the same, and rm -rf", theirs)


def _project(root: Path) -> Path:
    for number in range(FILES):
        path = root / f"package{number // 1000}" / f"module{number // 50}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n" + "value = 1\n" * 400)
    (root / "lanes.yaml").write_text("lanes: {main: {jobs: {copy: {workspace: copy, run: ['true']}}}}\n")
    for arguments in (("init", "--quiet"), ("add", "--all"), ("commit", "--quiet", "--message", "Files")):
        _git(root, *arguments)
    return root


def _git(root: Path, *arguments: str) -> None:
    subprocess.run(["git", *SETTINGS, *arguments], cwd=root, check=True)
