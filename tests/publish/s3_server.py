"""A real S3-compatible server on loopback, which checks each request's signature. It is `rclone serve s3`."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support import tool, wait_until

KEY_ID = "AKIALANESTEST7Q2M4XZ"
SECRET_KEY = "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"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


class S3Server(NamedTuple):
    endpoint: str
    bucket: Path  # This folder holds the objects of the bucket `results`.


def isolated_aws_settings(endpoint):
    """Return variables under which boto3 reads none of this machine's files, and contacts only the endpoint."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def serving_s3(folder, anonymous=False):
    bucket = folder / "buckets/results"
    bucket.mkdir(parents=True)
    log = folder / "rclone.log"
    command = [tool("rclone"), "serve", "s3", bucket.parent, "--addr", "127.0.0.1:0", "--config", os.devnull]
    command += ["--cache-dir", folder / "cache"]
    if not anonymous:
        command += ["--auth-key", f"{KEY_ID},{SECRET_KEY}"]

    def announced_endpoint():
        assert server.poll() is None, f"rclone has ended. `serve s3` needs version 1.65.\n{log.read_text()}"
        return re.search(r"(http://127\.0\.0\.1:\d+)/", log.read_text())

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env={}) as server:
        try:
            yield S3Server(wait_until(announced_endpoint)[1], bucket)
        finally:
            server.kill()
