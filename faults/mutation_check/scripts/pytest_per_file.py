"""Runs pytest in a new process for each file that $TEST_FILES lists, and exits with 1 if any of them is red.

Each process is forked after `import pytest` and before anything else, which saves most of its time. Nothing of the
project is loaded by then, and neither is a conftest.py or a configuration.
"""

import os
import sys

import pytest

GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def main() -> int:
    is_red = False
    for file in os.environ["TEST_FILES"].splitlines():
        if os.fork() == 0:
            code = 1
            try:
                code = pytest.main([*sys.argv[1:], file])
            finally:
                sys.stdout.flush()
                os._exit(code)
        is_red |= os.waitstatus_to_exitcode(os.wait()[1]) not in GREEN
    return int(is_red)


if __name__ == "__main__":
    sys.exit(main())
