"""Which job gets the terminal, and what it can do with it."""

import os
import select

import pytest

from tests.support import is_running, tool, wait_until

REPORTS = "test -t 0 && test -t 1 && echo terminal >$LANES_JOB_DIR/had || echo none >$LANES_JOB_DIR/had"
SECRET = "hunter2-and-more"


def had(run, job):
    return (run.job_folder(job) / "had").read_text().strip()


def test_only_the_one_selected_job_gets_the_terminal_and_never_on_ci(project, terminal):
    project.jobs(f"first: {{run: '{REPORTS}'}}\nsecond: {{run: '{REPORTS}', needs: [first]}}")
    alone = terminal("run", "main/second").wait(0)
    assert (had(alone, "main/first"), had(alone, "main/second")) == ("none", "terminal")
    assert had(terminal("run", "main").wait(0), "main/second") == "none"
    assert had(terminal("run", "main/first", env={"CI": "true"}).wait(0), "main/first") == "none"


@pytest.mark.parametrize("line", ["lanes run </dev/null", "lanes run | cat", "set -m; lanes run & wait $!"])
def test_a_redirected_or_background_run_leaves_the_terminal_alone(project, terminal, line):
    project.jobs(f"job: {{run: '{REPORTS}'}}")
    assert had(terminal("-c", line.replace("lanes", "python -m lanes"), program=["bash"]).wait(0), "main/job") == "none"


def test_secrets_are_masked_on_the_screen_and_in_the_log(project, terminal):
    project.write(
        "job.py",
        r"""
        import os, time
        secret = os.environ["TOKEN"]
        for between in ("", "\x1b[31m"):
            print("split", secret[:7] + between, end="", flush=True)
            time.sleep(0.3)
            print(secret[7:] + "\x1b[0m")
        print(secret, file=open("/dev/tty", "w"), flush=True)
        print("got", input("ends like its start, hu"))
        """,
    )
    project.jobs("job: {run: [python, job.py], secrets: [TOKEN], setup: 'echo setup $TOKEN'}")
    window = terminal("run", env={"TOKEN": SECRET})
    window.answer("ends like its start, hu", "h\r")
    log = window.wait(0).log("main/job")
    assert log == "setup ***\nsplit ***\nsplit ***\n***\nends like its start, huh\ngot h\n"
    assert log in window.text


def test_the_job_gets_the_size_of_the_window_and_its_changes(project, terminal):
    project.jobs("""job: {run: "trap 'stty size; exit' WINCH; stty size; while :; do sleep 0.05; done"}""")
    window = terminal("run")
    window.expect("40 120")
    window.resize(31, 97)
    window.expect("31 97")
    window.wait(0)


def test_what_the_job_does_not_read_is_left_for_the_shell(project, terminal):
    project.jobs("job: {run: 'echo working; sleep 0.3'}")
    window = terminal("run", typed_ahead="git status\r")
    window.wait(0)
    assert select.select([window.device], [], [], 0)[0]
    assert os.read(window.device, 100) == b"git status\n"


@pytest.mark.parametrize("command", ["cat; cat; ! read line", "timeout 60 cat; cat", "python polls.py"])
def test_a_job_that_reads_its_input_by_accident_gets_its_end(project, terminal, command):
    project.write("polls.py", "import select\npoll = select.epoll()\npoll.register(0, select.EPOLLIN)\npoll.poll()\n")
    project.jobs(f"job: {{run: '{command}', timeout: 20s}}")
    assert "now gets the end of its input, as on CI" in terminal("run").wait(0).log("main/job")


@pytest.mark.parametrize("command", ["git diff --no-index /dev/null long || test $? = 1", "cat long | less"])
def test_a_pager_does_not_hold_the_job_up(project, terminal, command):
    project.write("long", "".join(f"line {number}\n" for number in range(30_000)))
    project.jobs(f"job: {{run: '{command}', timeout: 6s}}")
    assert "line 29999" in terminal("run", env={"PAGER": tool("less"), "LESS": None}).wait(0).log("main/job")


def test_the_end_of_a_command_does_not_hang_up_on_its_background_processes(project, terminal):
    project.jobs("job: {run: 'sleep 600 & echo $! >pid', check: 'sleep 0.2; kill -0 $(cat pid)'}")
    terminal("run").wait(0)
    assert not is_running((project / "pid").read_text())


def test_a_command_that_is_killed_leaves_the_cursor_visible(project, terminal):
    project.jobs(r"""job: {run: [sh, -c, 'printf "\033[?25l\033[?1049h\033[?1049l"; kill -KILL $$']}""")
    window = terminal("run")
    window.wait(3)
    after_the_job = window.raw.partition(b"\x1b[?1049l")[2]
    assert b"\x1b[?25h" in after_the_job
    assert b"1049" not in after_the_job


def test_a_slow_screen_is_told_that_output_was_left_out_and_gets_its_cursor_back(project, terminal):
    project.write("job.py", r"print('\033[?25l' + ('x' * 999 + '\n') * 7500 + 'last line')")
    project.jobs("job: {run: [python, job.py], check: 'touch ended'}")
    window = terminal("run")
    wait_until((project / "ended").exists)  # Nothing reads the screen meanwhile.
    assert window.wait(0).log("main/job").endswith("last line\n")
    assert b"\x1b[?25h" in window.raw.partition(b"output came too fast to show")[2]


def test_a_silent_job_can_still_be_answered(project, terminal):
    project.jobs("job: {run: 'sleep 3.2; read line; echo got $line'}")
    window = terminal("run")
    window.wait_until(lambda: window.modes != window.first_modes, "the job to get the keyboard")
    window.type("it\r")
    assert window.wait(0).log("main/job") == "it\ngot it\n"


def test_a_crash_is_reported_as_without_a_terminal(project, terminal):
    project.jobs("job: {run: 'kill -SEGV $$'}")
    assert terminal("run").wait(1).job("main/job")["reason"] == "crashed with SIGSEGV"


def test_a_pass_in_a_terminal_is_reused_only_in_a_terminal(project, terminal):
    project.jobs("job: {run: 'echo looking; test -t 1', cache: true}")
    project.commit()
    terminal("run").wait(0)
    again = terminal("run")
    assert again.wait(0).outcomes == {"main/job": "cached"}
    assert "looking" in again.text
    project.run(expect=1, env={"TERM": "xterm", "COLUMNS": None, "LINES": None})
