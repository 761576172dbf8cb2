"""The limits and the media types that the HTTP and the S3 publisher have in common."""

import mimetypes
from pathlib import Path

PAUSES = (0.5, 2.0)  # The seconds to wait before the second and the third attempt.
CONNECT_SECONDS = 10.0
SILENT_SECONDS = 60.0  # An attempt fails if the server sends nothing for this long.

mimetypes.init()  # Otherwise each thread of each upload would read the system's tables on its first guess.


def content_type(file: Path) -> str:
    """Return the media type with which a browser can show the file."""
    return mimetypes.guess_type(file.name)[0] or "application/octet-stream"
