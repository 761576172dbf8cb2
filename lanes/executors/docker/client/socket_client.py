"""Asks a local daemon whether a run has left any container, without importing the Docker SDK.

Nearly every run asks this, even if its config uses no Docker, and the SDK takes about 0.09 s to
import. The reply is only searched and never parsed, so no HTTP client is needed. All other requests use the SDK.
"""

from urllib.parse import urlencode

import msgspec

from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client import endpoint
from lanes.executors.docker.client.sockets import connect_to_path

_TIMEOUT_SECONDS = 2


def has_containers(run_id: str) -> bool:
    """Return whether a daemon on a Unix socket has a container with the run's label. Any failure means False."""
    filters = msgspec.json.encode({"label": [f"{labels.RUN}={run_id}"]})
    query = urlencode({"all": 1, "filters": filters})
    # A reply to HTTP/1.0 is never chunked, and ends when the daemon closes the connection.
    request = f"GET /containers/json?{query} HTTP/1.0\r\nHost: docker\r\n\r\n"
    try:
        path = endpoint.find().socket_path
        if not path:
            return False
        with connect_to_path(path, _TIMEOUT_SECONDS) as connection, connection.makefile("rb") as reply:
            connection.sendall(request.encode())
            return b'"Id"' in reply.read()
    except (OSError, JobError):
        return False
