"""Remembers why a pool has to stop early, until its workers have cleaned up and the controller can raise it."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest


class Interruption:
    """The reasons to start no further test. It is true once there is one."""

    def __init__(self, session: pytest.Session) -> None:
        self.ctrl_c_at: float | None = None  # The controller got SIGINT at this time, and has yet to pass it on.
        self.is_ctrl_c = False
        self._session = session
        self._error: BaseException | None = None

    def __bool__(self) -> bool:
        return self._error is not None or bool(self._session.shouldfail or self._session.shouldstop)

    @contextmanager
    def deferring_ctrl_c(self) -> Iterator[None]:
        """Return a context in which the first Ctrl-C is only noted. The second one raises `KeyboardInterrupt`."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._on_ctrl_c)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _on_ctrl_c(self, *_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.ctrl_c_at = time.monotonic()
        self.is_ctrl_c = True
        self._error = KeyboardInterrupt()

    def stop_like_a_worker(self, shouldfail: bool | str, shouldstop: bool | str) -> None:
        """Take over the flags with which `--maxfail` or a hook has stopped a worker's session."""
        self._session.shouldfail = self._session.shouldfail or shouldfail
        self._session.shouldstop = self._session.shouldstop or shouldstop

    def add(self, kind: str, text: str, code: int | None) -> None:
        """Remember the exception that has ended a worker's session. One that fails the run outranks an earlier one."""
        if kind == "exit" and code == 0 and self._error is not None:
            return
        if self._error is None or getattr(self._error, "returncode", None) == 0:
            self._error = {
                "exit": pytest.exit.Exception(text, code),
                "keyboard": KeyboardInterrupt(text),
                "usage": pytest.UsageError(text),
                "error": RuntimeError(f"pytest had an internal error in a worker:\n{text}"),
            }[kind]

    def raise_if_any(self) -> None:
        if self._error is not None:
            raise self._error
        if self._session.shouldfail:
            raise self._session.Failed(self._session.shouldfail)
        if self._session.shouldstop:
            raise self._session.Interrupted(self._session.shouldstop)
