"""Every call that only POSIX systems have."""

import sys

OS = {"darwin": "macos"}.get(sys.platform, sys.platform)
