"""Access to the operating system: files, processes, signals, the shell and git. POSIX-only calls belong here."""

import sys

# The name of this operating system, as a job's `os` key spells it.
OS = {"darwin": "macos"}.get(sys.platform, sys.platform)
