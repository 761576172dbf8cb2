import os
import pty
import select
import termios

from tests.containers.helpers import left_by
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
    assert "has no 'container'" in project.lanes("shell", "main/host", expect=2).stderr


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
