"""Gives the terminal from which Lanes was started to one job. docs/design/terminal.md explains the design.

`keyboard_relay.py` runs in the main process, and the other modules run in the job's slot.
"""
