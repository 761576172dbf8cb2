import pytest

from lanes.engine.terminal.debugger_watch import DebuggerWatch


@pytest.mark.parametrize(
    ("before", "after", "is_quit"),
    [
        (b"-> pass\n", [b"(Pdb) \n"], True),
        (b"-> pass\n(", [b"Pd", b"b) \n"], True),
        (b"Press a key: ", [b"\n", b"(Pdb) "], False),
        (b"", [b"> job.py(1)\n(Pdb) "], False),
    ],
)
def test_a_key_counts_for_a_debugger_whose_prompt_was_being_printed(before, after, is_quit):
    watch = DebuggerWatch()
    watch.see_output(before)
    watch.see_keys(b"\x04")
    for data in after:
        watch.see_output(data)
    assert watch.was_quit(unread_lines=0) == is_quit
