"""Remembers how a command has changed the terminal's display, so that the changes can be undone if it is killed."""

import re

_PRIVATE_MODES = re.compile(rb"\x1b\[\?([\d;]+)([hl])")
_SET = b"h"
_RESET = b"l"
# These are the usual states of xterm's private modes: https://invisible-island.net/xterm/ctlseqs/ctlseqs.html
_USUAL_STATES = {
    **dict.fromkeys([b"7", b"25"], _SET),  # Lines wrap, and the cursor is visible.
    **dict.fromkeys([b"47", b"1047", b"1049"], _RESET),  # The alternate screen.
    **dict.fromkeys([b"1000", b"1002", b"1003", b"1004", b"1006"], _RESET),  # Reports of the mouse and the focus.
    **dict.fromkeys([b"1", b"2004"], _RESET),  # Application cursor keys, and bracketed paste.
}
RESET_COLOURS = b"\x1b[0m"


class DisplayModes:
    """Follows the output of one command."""

    def __init__(self) -> None:
        self._states: dict[bytes, bytes] = {}
        self._has_escapes = False

    def see_output(self, data: bytes) -> None:
        if b"\x1b" not in data:
            return
        self._has_escapes = True
        for modes, state in _PRIVATE_MODES.findall(data):
            self._states.update(dict.fromkeys(modes.split(b";"), state))

    def undo(self) -> bytes:
        """Return the escape sequences that put the display back into its usual state."""
        sequences = RESET_COLOURS if self._has_escapes else b""
        for mode, usual in _USUAL_STATES.items():
            if self._states.get(mode, usual) != usual:
                sequences += b"\x1b[?" + mode + usual
        return sequences
