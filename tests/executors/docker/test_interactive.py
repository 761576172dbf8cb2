import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import termios

import pytest

from tests.executors.docker.helpers import kill_every_process, left_by
from tests.support import wait_until


def test_a_piped_shell_sees_the_patched_copy_and_gives_its_exit_code(project, api, busybox):
    project.write("version.txt", "old\n")
    project.jobs(
        f"""
        host: {{run: 'true'}}
        job:
          container: {{image: "{busybox}", user: app}}
          matrix: {{v: [one, two]}}
          patches: [{{file: version.txt, find: old, to: "${{{{ matrix.v }}}}"}}]
          run: exit 1
        """
    )
    with project.write("typed", "cat version.txt; id -un; echo $LANES_RUN_ID >&2; exit 5\n").open() as typed:
        shell = project.lanes("shell", "main/job[v=two]", stdin=typed, expect=5)
    assert shell.stdout == "two\napp\n"
    assert left_by(api, shell.stderr.strip()) == []
    assert "Name one: main/job[v=one]" in project.lanes("shell", "main/job", expect=2).stderr


def test_a_terminal_passes_its_size_and_ctrl_c_and_is_restored(project, busybox):
    project.jobs(f"job: {{container: '{busybox}', run: 'true'}}")
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (31, 97))
    settings, screen = termios.tcgetattr(terminal), bytearray()

    def shows(text):
        screen.extend(os.read(keyboard, 9999) if select.select([keyboard], [], [], 0)[0] else b"")
        return text in screen

    shell = project.start("shell", "main/job", stdin=terminal, stdout=terminal)
    for shown, keys in ((b"#", b"sh -c 'stty size; exec sleep 600'\r"), (b"31 97", b"\x03"), (b"^C", b"exit 7\r")):
        wait_until(lambda shown=shown: shows(shown))
        os.write(keyboard, keys)
    shell.wait(7)
    assert termios.tcgetattr(terminal) == settings
    os.close(keyboard)
    os.close(terminal)


@pytest.fixture
def open_shell(project, busybox):
    """The command, its run's id, and a function that lists what it has on disk."""
    project.jobs(f"job: {{container: '{busybox}', run: 'true'}}")
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:  # a longer TMPDIR would not be used
        shell = project.start("shell", "main/job", stdin=subprocess.PIPE, env={"TMPDIR": temp})
        with shell.process.stdin as keys:
            os.write(keys.fileno(), b"echo $LANES_RUN_ID\n")
            run_id = wait_until(lambda: shell.stdout.strip())
            yield shell, run_id, lambda: [*os.listdir(temp), *project.root.glob(".lanes/*/*")]
        shell.close()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_shell_that_gets_a_signal_leaves_nothing(api, open_shell, number):
    shell, run_id, on_disk = open_shell
    shell.signal(number)
    shell.wait()
    wait_until(lambda: not on_disk(), 30)
    assert left_by(api, run_id) == []


def test_sweep_clears_up_after_a_shell_only_once_it_is_dead(project, api, open_shell, tmp_path_factory):
    shell, run_id, on_disk = open_shell
    copy = shutil.copytree(project.root, tmp_path_factory.mktemp("copy") / "project")
    project.lanes("sweep", cwd=copy)
    project.lanes("sweep", expect=0)
    assert left_by(api, run_id)
    kill_every_process(shell)
    project.lanes("sweep", expect=0)
    assert (on_disk(), left_by(api, run_id)) == ([], [])
