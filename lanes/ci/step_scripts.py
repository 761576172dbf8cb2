"""The bash scripts of a pipeline's steps, which are the same on every server."""

import os
import posixpath
import shlex
from collections.abc import Iterable

from msgspec import Struct

from lanes.ci.pipeline import Lane
from lanes.secrets.scan_folder import UNSAFE

SOURCE = "LANES_SOURCE"  # the server's variable that stands in for `ci.install`


def quote(text: str) -> str:
    """One word on one line, with nothing in it that GitHub would expand first or ShellCheck would doubt."""
    if text.isprintable() and set(text).isdisjoint("$`\\"):
        return shlex.quote(text)
    spelled = (chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in os.fsencode(text))
    return f"$'{''.join(spelled)}'"


def lanes_command(folder: str) -> str:
    return "lanes" if folder == "." else f"lanes -C {quote(f'./{folder}')}"


class Scripts(Struct, frozen=True):
    """Each starts at the top of the checkout."""

    work: str  # a folder for Lanes and its results, as the shell expands it between double quotes
    folder: str  # the project's, in the checkout
    source: str | None  # of Lanes

    def install(self, python: str) -> list[str]:
        """Into a new virtual environment, which the set-up steps share."""
        if self.source is None:
            source = f'"${{{SOURCE}:?Give ci.install in lanes.yaml, or this variable: the path or git URL of Lanes}}"'
        elif ":" in self.source or self.folder == ".":
            source = quote(self.source)
        else:
            source = quote(posixpath.join(".", self.folder, self.source))
        return [
            f'{quote(python)} -m venv --clear "{self.work}/venv"',
            f'"{self.work}/venv/bin/python" -m pip install --quiet {source}',
        ]

    def run(self, lane: Lane, shard: str) -> list[str]:
        """With `exec`, because a server that stops a step signals only its shell."""
        part = f' --shard "{shard}/{lane.shards}"' if lane.shards > 1 else ""
        return [f'exec {lanes_command(self.folder)} run {quote(lane.name)}{part} --for-merge --out "{self.work}/run"']

    def teardown(self) -> list[str]:
        return [f'{lanes_command(self.folder)} teardown "{self.work}/run"']

    def pack(self, name: str) -> list[str]:
        """Artifact stores refuse some file names, drop hidden files and modes, and follow links.

        A job's folder that could not be cleared of secrets stays on the machine.
        """
        return [
            f'mkdir -p "{self.work}/run"',
            "withheld=()",
            f'for mark in "{self.work}/run/jobs/"*/{UNSAFE}; do',
            '  [ ! -e "$mark" ] || withheld+=("--exclude=./jobs/$(basename "$(dirname "$mark")")")',
            "done",
            f'COPYFILE_DISABLE=1 tar -czf "{self.work}/{name}.tgz" "${{withheld[@]}}" -C "{self.work}/run" .',
        ]

    def unpack(self, pattern: str) -> list[str]:
        """An archive that is missing is for the merge to name."""
        return [
            "shopt -s nullglob",
            f'mkdir -p "{self.work}/parts"',
            f'for archive in "{self.work}/downloads/"{pattern}; do',
            f'  part="{self.work}/parts/$(basename "$archive" .tgz)"',
            '  mkdir "$part"',
            '  tar -xzf "$archive" -C "$part"',
            "done",
            f'rm -rf "{self.work}/downloads"',
        ]

    def merge(self, lanes: Iterable[Lane], *flags: str) -> list[str]:
        start = f'exec {lanes_command(self.folder)} merge "{self.work}/parts" --out "{self.work}/run" --finish'
        expected = [f"  --expect={quote(f'{lane.name}:{system}')}" for lane in lanes for system in lane.systems]
        return " \\\n".join([" ".join([start, *flags]), *expected]).split("\n")

    def check(self, vendor: str) -> list[str]:
        """A pipeline that is out of date would pass without the lanes and systems that it lacks."""
        return [f"{lanes_command(self.folder)} ci {vendor} --check"]
