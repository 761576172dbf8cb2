"""A job's private temporary folder, which holds its TMPDIR."""

import os
from contextlib import suppress
from pathlib import Path

from lanes.engine.job_context import JobContext
from lanes.system.filesystem import remove_tree


def remove_spares(spares: Path) -> None:
    """Their shape is known, which spares the import that a tree of any shape needs."""
    with suppress(OSError):
        for spare in spares.iterdir():
            (spare / "tmp").rmdir()
            spare.rmdir()
    remove_tree(spares)


class ScratchDir:
    """Making and removing folders is a quarter of a quick job's time, so an unused one goes to the slot's next job."""

    def __init__(self, ctx: JobContext) -> None:
        self._ctx = ctx
        self._folders = self._top, self._tmp = str(ctx.paths.scratch), f"{ctx.paths.scratch}/tmp"
        self._spare = f"{ctx.run.spares}/{os.getpid()}"
        self._when_new: object = None

    def make(self) -> None:
        self._ctx.resources.record("folder", self._top)
        try:
            os.rename(self._spare, self._top)
        except FileNotFoundError:
            os.mkdir(self._top, 0o700)
            os.mkdir(self._tmp)
        self._when_new = [(os.lstat(self._top).st_mode, ["tmp"]), (os.lstat(self._tmp).st_mode, [])]

    def remove(self) -> None:
        ctx = self._ctx
        if ctx.paths.keep_tmpdir:
            for name in set(os.listdir(self._top)) - {"tmp"}:
                remove_tree(ctx.paths.scratch / name)
        elif not self._hand_on():
            remove_tree(ctx.paths.scratch)
        ctx.resources.release("folder", self._top)

    def _hand_on(self) -> bool:
        with suppress(OSError):
            if [(os.lstat(folder).st_mode, os.listdir(folder)) for folder in self._folders] == self._when_new:
                os.rename(self._top, self._spare)
                return True
        return False
