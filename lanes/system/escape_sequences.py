"""Defines the pattern of the escape sequences that programs write to terminals."""

# This is text and not a compiled pattern, because most runs never need it.
ESCAPE_SEQUENCE = r"""(?x)
    \x1b(?: \[ [0-?]* [ -/]* [@-~]                     # colours and cursor movement
          | [\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)    # titles, links and other strings
          | [ -/]* [0-~] )"""
