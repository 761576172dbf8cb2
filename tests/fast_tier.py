"""The pytest plugin behind `ci/test --fast`.

Nearly all of the suite's time goes into the processes that tests start. So the fast tier skips a test at the moment
when it would start one, and nobody has to keep a list of slow tests. Tests marked `smoke` may start processes.
"""

import signal
import sys
import threading
from contextlib import contextmanager

import pytest

# Python raises one of these audit events just before it starts a process. See sys.addaudithook().
PROCESS_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"}
# Tests with these fixtures have the Docker daemon or a browser do their work.
SLOW_FIXTURES = {"daemon", "browser"}
# How long the `finally` blocks of a skipped test may take.
CLEANUP_SECONDS = 1


def skip_test(*_signal_arguments):
    pytest.skip("the fast tier starts no process")


class FastTier:
    """Skips the tests that start a process in their setup or their body. Teardown may always start one."""

    def __init__(self):
        self._forbidden = False
        self._refused = False
        sys.addaudithook(self._refuse_processes)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item):
        with self._without_processes(item):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        with self._without_processes(item):
            return (yield)

    def pytest_collection_modifyitems(self, items):
        for item in items:
            if SLOW_FIXTURES.intersection(item.fixturenames):
                item.add_marker(pytest.mark.skip("the fast tier needs neither Docker nor a browser"))

    @contextmanager
    def _without_processes(self, item):
        self._forbidden = item.get_closest_marker("smoke") is None
        self._refused = False
        try:
            yield
        finally:
            self._forbidden = False
            if self._refused:
                signal.alarm(0)
                # The test may have caught the skip, or failed on its way out for lack of the process.
                skip_test()

    def _refuse_processes(self, event, _arguments):
        if event not in PROCESS_EVENTS or not self._forbidden:
            return
        # A skip in another thread would end only that thread, and leave the test waiting for it.
        if threading.current_thread() is not threading.main_thread():
            return
        self._refused = True
        # A `finally` block may wait for the process that never started, so a second skip interrupts it.
        signal.signal(signal.SIGALRM, skip_test)
        signal.alarm(CLEANUP_SECONDS)
        skip_test()
