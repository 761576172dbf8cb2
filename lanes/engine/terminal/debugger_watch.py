"""Tells from a command's output and the user's keys whether the user is in a debugger, and whether they quit it."""

import re

from lanes.engine.terminal.plain_text import without_escapes

# These are the prompts of pdb, pdb++, pdbp, ipdb, gdb, lldb and Delve, and the title of PuDB's window.
_PROMPT = r"(?:\(+(?:Pdb\+*|gdb|lldb|dlv)\)+|ipdb>|PuDB \d)"
_PROMPT_IN_OUTPUT = re.compile(rf"(?:^|\r){_PROMPT}|{_PROMPT} ?\Z", re.MULTILINE)
_TAIL_BYTES = 8192

_CONTINUE = ("c", "cont", "continue")
_QUIT = ("q", "quit", "exit")
_END_OF_INPUT = "\x04"
# These quit the debugger too, unless they only leave pdb's `interact`, in which case further commands follow.
_QUIT_IF_LAST = (_END_OF_INPUT, "quit()", "exit()")


class DebuggerWatch:
    """Follows one command's use of a debugger.

    A prompt alone proves nothing, because any program can print that text. The user is in a debugger only if the
    command then waits for input.
    """

    def __init__(self) -> None:
        self.has_prompted = False  # A prompt has been printed, and the command has not been seen to go on since.
        self.is_inside = False  # A debugger has waited at its prompt, and has not been told to continue.
        self._tail = b""  # The end of the output's last line.
        self._typed = ""  # The line that the user is typing.
        self._commands: list[str] = []  # Each line that was typed into the debugger.
        self._early_keys = b""  # The keys that were sent outside a debugger during the output's last line.

    def see_output(self, data: bytes) -> None:
        recent = (self._tail + data)[-_TAIL_BYTES:]
        self._tail = recent.rpartition(b"\n")[2]
        if _has_prompt(recent):
            self.has_prompted = True
        # Readline takes over the terminal before it has printed the prompt, so keys typed ahead can come first.
        if self._early_keys and re.match(_PROMPT, without_escapes(recent)):
            keys, self._early_keys = self._early_keys, b""
            self.see_keys(keys)
        elif b"\n" in data:
            self._early_keys = b""

    def see_keys(self, keys: bytes) -> None:
        if not (self.has_prompted or self.is_inside):
            self._early_keys = (self._early_keys + keys)[-_TAIL_BYTES:]
            return
        for key in without_escapes(keys):
            if key in "\r\n":
                self._enter(self._typed.strip())
            elif key == _END_OF_INPUT and not self._typed:
                self._enter(key)
            elif key in "\b\x7f":
                self._typed = self._typed[:-1]
            elif key in "\x03\x15":  # Ctrl-C and Ctrl-U discard the line.
                self._typed = ""
            else:
                self._typed += key

    def see_state(self, is_reading: bool) -> None:
        """Record whether the command is waiting for input now."""
        if is_reading and self.has_prompted:
            self.is_inside = True
        elif self.has_prompted and not _has_prompt(self._tail):
            self.has_prompted = False

    def leave(self) -> None:
        """Record that the program runs on, until a debugger prompts again."""
        self.is_inside = self.has_prompted = False

    def was_quit(self, unread_lines: int) -> bool:
        """Return whether the debugger was told to quit. It never saw the last `unread_lines` that were typed."""
        read = self._commands[: max(0, len(self._commands) - unread_lines)]
        commands = [command for command in read if command]
        return any(command in _QUIT for command in commands) or (bool(commands) and commands[-1] in _QUIT_IF_LAST)

    def _enter(self, command: str) -> None:
        self._typed = ""
        self._commands.append(command)
        if command in _CONTINUE:
            self.leave()


def _has_prompt(output: bytes) -> bool:
    # Looking for these words first is much quicker than the pattern, and nearly all output has none of them.
    if b"db" not in output and b"DB" not in output and b"dlv" not in output:
        return False
    return bool(_PROMPT_IN_OUTPUT.search(without_escapes(output)))
