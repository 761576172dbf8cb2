"""Checks the entries of a lane's `require` key: free disk space, installed commands and reachable servers."""

import os
import shutil
from pathlib import Path

HTTP_TIMEOUT_SECONDS = 5


def disk_problem(root: Path, required_bytes: int) -> str:
    """Return a message if the disk that holds `root` has less free space than required, and otherwise ""."""
    free_bytes = shutil.disk_usage(root).free
    if free_bytes >= required_bytes:
        return ""
    return f"only {format_size(free_bytes)} is free in {root}. Make room, or lower 'require.disk'."


def command_problem(root: Path, name: str) -> str:
    """Return a message if the command is not installed, and otherwise "".

    A name with a slash is a path, which starts at `root` unless it is absolute. Any other name must be on the PATH.
    """
    if "/" in name:
        if not shutil.which(root / os.path.expanduser(name)):
            return "there is no such executable file."
    elif not shutil.which(name):
        return "it is not on the PATH. Install it."
    return ""


def http_problem(url: str) -> str:
    """Return a message if the URL cannot be reached or answers with a server error (5xx), and otherwise ""."""
    import requests

    from lanes.publish.http_publisher import describe_request_error

    try:
        with requests.get(url, timeout=HTTP_TIMEOUT_SECONDS, allow_redirects=False, stream=True) as reply:
            if reply.status_code < 500:
                return ""
            failure = f"it answered {reply.status_code} {reply.reason}"
    except (requests.RequestException, ValueError) as error:
        failure = describe_request_error(error)
    return f"{failure}. Start the server, or check the address and the proxy settings."


def format_size(amount: float) -> str:
    """Return a number of bytes in the largest decimal unit that fits, such as "1.5GB"."""
    for unit in ("B", "KB", "MB", "GB"):
        if amount < 1000:
            return f"{round(amount, 1):g}{unit}"
        amount /= 1000
    return f"{round(amount, 1):g}TB"
