"""Stores the outcome of a pytest session that reused every result, so that Lanes can repeat it without pytest.

That is possible only if the job's command is pytest alone, because Lanes does not know what any other command does.
"""

import os
import re
import shlex
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.injected.reuse_idle_session import are_current
from lanes.reuse.record_store import RecordStore
from lanes.secrets.masker import Masker
from lanes.system.subprocesses import which
from lanes.system.value_digest import digest_of

_FORMAT = b"lanes idle session 1 "
_PLAIN_WORDS = re.compile(r"[\w ./:=,@%+-]+")  # A shell does nothing with these but split them.


class IdleSession(msgspec.Struct, kw_only=True):
    """A session in which no test ran, and all that it has depended on."""

    key: str = ""  # This covers the job's settings and its record.
    programs: list[str]  # These are the interpreter and the script that the session ran in.
    stamps: dict[str, list[int] | None]
    reused: list[str]
    stream: bytes = b""  # This is what the plugin has reported.


def pytest_program(job: Job, env: dict[str, str], root: Path) -> str | None:
    """Return the program that the job's command starts, if that command is pytest alone and leaves no files."""
    is_in_checkout = job.workspace_kind == "checkout" and not (job.container or job.services)
    if not is_in_checkout or job.needs or job.after or job.junit or job.artifacts.paths:
        return None
    words = job.run
    if isinstance(words, str):
        words = shlex.split(words) if _PLAIN_WORDS.fullmatch(words.strip()) else None
    if not words or (os.path.basename(words[0]) != "pytest" and list(words[1:3]) != ["-m", "pytest"]):
        return None
    return which(words[0], env, root / job.cwd)


class IdleSessions:
    """Loads and saves the idle session of a job whose command starts `program`. `request` holds the job's settings."""

    def __init__(self, store: RecordStore, program: str, request: object) -> None:
        self._store = store
        self._program = program
        self._request = request

    def _key(self) -> str:
        return digest_of((self._program, self._request, self._store.checksum_of_record()))

    def load(self) -> IdleSession | None:
        """Return the stored session, or None if it is damaged or a new session might go differently."""
        data = self._store.load_idle_session()
        content = data[len(_FORMAT) + sha256().digest_size :]
        if not data.startswith(_FORMAT + sha256(content).digest()):
            return None
        session = msgspec.msgpack.decode(content, type=IdleSession)
        return session if session.key == self._key() and are_current(session.stamps) else None

    def save(self, description: Path, stream: Path, masker: Masker) -> None:
        """Store the session that the plugin has described, if it has."""
        # The description may be missing, be cut short, or hold a path that is not valid Unicode.
        with suppress(OSError, ValueError, msgspec.DecodeError):
            session = msgspec.json.decode(description.read_bytes(), type=IdleSession)
            content = msgspec.msgpack.encode(replace(session, key=self._key(), stream=stream.read_bytes()))
            # Any other program is a wrapper, such as a shim of pyenv, and may do something else next time.
            is_direct = any(os.path.samefile(self._program, program) for program in session.programs)
            # A shard without a record of its own has borrowed one, which the key does not cover.
            if is_direct and self._store.checksum_of_record() and not masker.holds(content):
                self._store.save_idle_session(_FORMAT + sha256(content).digest() + content)
