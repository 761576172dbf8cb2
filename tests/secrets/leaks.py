"""Looks for a secret without the code under test."""

import base64
import io
import zipfile

SECRET = "s3cr3t/Zk3Jq8vXw2&Lr7TnB5"
_TELLING = (b"Zk3Jq8vXw2", base64.b64encode(SECRET.encode())[:24])


def leaks(data):
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if any(leaks(archive.read(name)) for name in archive.namelist()):
                return True
    return any(part in data for part in _TELLING)


def leaking_files(folder):
    return [path for path in folder.rglob("*") if leaks(bytes(path)) or (path.is_file() and leaks(path.read_bytes()))]
