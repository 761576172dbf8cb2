"""A lane's `require`. Each function returns the problem, or nothing."""

import os
import shutil
from pathlib import Path

ANSWER_SECONDS = 5


def disk(root: Path, wanted: int) -> str:
    free = shutil.disk_usage(root).free
    return "" if free >= wanted else f"only {size(free)} is free in {root}. Make room, or lower 'require.disk'."


def command(root: Path, name: str) -> str:
    if "/" in name:
        return "" if shutil.which(root / os.path.expanduser(name)) else "there is no such executable file."
    return "" if shutil.which(name) else "it is not on the PATH. Install it."


def http(url: str) -> str:
    import requests

    from lanes.publish.http_publisher import cause

    try:
        with requests.get(url, timeout=ANSWER_SECONDS, allow_redirects=False, stream=True) as reply:
            trouble = f"it answered {reply.status_code} {reply.reason}" if reply.status_code >= 500 else ""
    except (requests.RequestException, ValueError) as error:
        trouble = cause(error)
    return trouble and f"{trouble}. Start the server, or check the address and the proxy settings."


def size(amount: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if amount < 1000:
            return f"{round(amount, 1):g}{unit}"
        amount /= 1000
    return f"{round(amount, 1):g}TB"
