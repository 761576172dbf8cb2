"""Each test types into a real interactive shell, presses Tab, and reads what the command line has become."""

import os

import pytest

from tests.support import tool

# In both shells, Ctrl-T appends the command line to the file `completed`, and clears the line.
BASHRC = r"""
eval "$(lanes completion bash)"
record() { printf '%s\n' "$READLINE_LINE" >> completed; READLINE_LINE=; }
bind -x '"\C-t": record'
PROMPT_COMMAND='echo >> ready'
HISTFILE=
"""
ZSHRC = """
eval "$(lanes completion zsh)"
record() { print -r -- "$BUFFER" >> completed; BUFFER= }
zle -N record; bindkey '^T' record
zle-line-init() { echo >> ready }; zle -N zle-line-init
"""
NOXFILE = """
import lanes, nox

@lanes.job
@nox.session
def lint(session): pass

lanes.register()
"""
SHELL_ARGUMENTS = {"bash": ["--rcfile", ".bashrc", "-i"], "zsh": ["-d", "-i"]}

COMPLETIONS = {
    "lanes wat": "lanes watch",
    "lanes run --cha": "lanes run --changed",
    "lanes watch main/u": "lanes watch main/unit",
    "lanes pl": "lanes plan",
    "lanes run --fail-f": "lanes run --fail-fast",
    "lanes run --ci te": "lanes run --ci teamcity",
    "lanes ci g": "lanes ci github",
    "lanes run --python a": "lanes run --python available",
    "lanes run main --python 3.1": "lanes run main --python 3.13t",
    "lanes run ": "lanes run main",
    "lanes run main/t": r"lanes run main/two\ words",
    "lanes run main/unit --force main/t": r"lanes run main/unit --force main/two\ words",
    "lanes -C other run -j 2 docs/b": "lanes -C other run -j 2 docs/build",
    "lanes run --out main/u": "lanes run --out main/u",
    "lanes shell main/u": "lanes shell main/unit",
    "lanes caches clear main/u": "lanes caches clear main/unit",
    "lanes merge lanes.y": "lanes merge lanes.yaml",
    "lanes merge other --finish lanes.y": "lanes merge other --finish lanes.yaml",
    "lanes run main/unit -- mai": "lanes run main/unit -- main.py",
    "lanes -C broken run ma": "lanes -C broken run ma",
    "lanes -C with_nox run main/l": "lanes -C with_nox run main/lint",
}


def press_tab_after(project, shell_name, lines):
    project.write(".bashrc", BASHRC)
    project.write(".zshrc", ZSHRC)
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = {"ZDOTDIR": project.root, "INPUTRC": os.devnull}
    try:
        shell = project.start(*SHELL_ARGUMENTS[shell_name], program=[tool(shell_name)], env=env, **streams)
        project.wait_for("ready")
        keys = "".join(f"{line}\t\x14" for line in lines)
        os.write(keyboard, f"{keys}exit 0\n".encode())
        shell.wait(0)
    finally:
        os.close(keyboard)
        os.close(terminal)
    return [line.strip() for line in (project / "completed").read_text().splitlines()]


@pytest.mark.parametrize("shell_name", SHELL_ARGUMENTS)
def test_tab_completes_commands_flags_jobs_and_files(project, shell_name):
    project.jobs("unit: {run: x, python: [3.9, 3.13t]}\n'two words': {run: x}")
    project.write("other/lanes.yaml", "lanes: {docs: {jobs: {build: {run: x}}}}")
    project.write("broken/lanes.yaml", "lanes: [")
    project.write("with_nox/noxfile.py", NOXFILE)
    project.write("main.py", "")
    expected = dict(COMPLETIONS)
    if shell_name == "bash":  # When Lanes offers nothing, bash falls back to file names.
        expected["lanes -C broken run ma"] = "lanes -C broken run main.py"
    completed = press_tab_after(project, shell_name, expected)
    assert dict(zip(expected, completed, strict=True)) == expected


def test_an_inherited_completion_variable_does_not_keep_a_run_from_running(project):
    project.jobs("a: {run: 'false'}")
    env = {"_ARGCOMPLETE": 1, "COMP_LINE": "lanes ", "COMP_POINT": 6, "_ARGCOMPLETE_STDOUT_FILENAME": os.devnull}
    assert project.run(env=env, expect=1).outcomes == {"main/a": "failed"}
