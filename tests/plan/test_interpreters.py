import subprocess
import sys

from tests.support import user_environment

# Python 3.11's sysconfig gives None for each variable while another thread is still loading them.
SLOW_SYSCONFIG = """
import os, pathlib, sysconfig, time
from lanes.plan.interpreters import InterpreterFinder

load = sysconfig._init_posix
sysconfig._init_posix = lambda variables: (time.sleep(0.5), load(variables))
print(InterpreterFinder(pathlib.Path.cwd(), os.environ).find_all(["3.98", "3.99"]))
"""


def test_several_missing_pythons_are_looked_up_at_once(tmp_path):
    command = [sys.executable, "-c", SLOW_SYSCONFIG]
    output = subprocess.check_output(command, cwd=tmp_path, env=user_environment(), text=True)
    assert output == "{'3.98': None, '3.99': None}\n"
