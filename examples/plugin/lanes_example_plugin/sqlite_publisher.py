"""Stores published files in one SQLite database, which is easier to copy and to query than a tree of folders."""

import sqlite3
from pathlib import Path

from lanes.api import Publisher, PublishTarget


class SqlitePublisher(Publisher):
    """The publisher for `sqlite://PATH`. A relative path starts at the project's folder."""

    def __init__(self, target: PublishTarget) -> None:
        path = target.root / target.url.partition("://")[2]
        path.parent.mkdir(parents=True, exist_ok=True)
        # Jobs publish at the same time, so a write may have to wait for another job's write.
        self._database = sqlite3.connect(path, timeout=min(60, target.seconds))

    def put(self, name: str, file: Path) -> None:
        with self._database:
            self._database.execute("CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, content BLOB)")
            self._database.execute("INSERT OR REPLACE INTO files VALUES (?, ?)", (name, file.read_bytes()))

    def close(self) -> None:
        self._database.close()
