"""Defines what a slot needs in order to reach the user's terminal."""

from typing import Any

from msgspec import Struct

from lanes.system.keyboard import relay_modes, replace_modes


class UserTerminal(Struct, frozen=True):
    """The terminal from which Lanes was started."""

    descriptor: int
    modes: list[Any]  # What `termios.tcgetattr` returned before the run began.

    def restore_modes(self) -> None:
        """Undo the modes that the keyboard relay has set.

        Any other modes stay. After Lanes was killed, the user's shell may have set its own already.
        """
        relayed = [relay_modes(self.modes, passes_interrupt) for passes_interrupt in (False, True)]
        replace_modes(self.descriptor, self.modes, only_from=relayed)


class TerminalLink(Struct, frozen=True):
    """A slot's connection to the user's terminal."""

    user: UserTerminal
    keys: int  # The reading end of a pipe, on which the main process sends what the user types.
