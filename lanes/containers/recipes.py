"""A folder with a Dockerfile, and the tag that its content earns."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from docker.utils.build import create_archive, exclude_paths

from lanes.errors import JobError

_COMMENT = re.compile(r"^[ \t]*(#.*)?\n", re.MULTILINE)  # or a blank line; both may stand inside an instruction
_CONTINUATION = re.compile(r"\\[ \t]*\n")
_FROM = re.compile(r"^\s*FROM\s+(--\S+\s+)?(\S+)(?:\s+AS\s+(\S+))?", re.IGNORECASE | re.MULTILINE)
_ARG = re.compile(r"""(\w+)=["']?([^\s"']*)""")  # before the first FROM, ARG is the only instruction
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


class Recipe:
    def __init__(self, root: Path, name: str, args: Mapping[str, str]) -> None:
        self.name = name
        self.args = args
        self._folder = (root / name).resolve()

    @cached_property
    def dockerfile(self) -> str:
        """One instruction a line."""
        try:
            return _CONTINUATION.sub("", _COMMENT.sub("", _text(self._folder / "Dockerfile")))
        except OSError as error:
            raise JobError(
                f"{self.name}/Dockerfile cannot be read: {error.strerror}. 'build' names the folder that holds it."
            ) from error

    def base_argument(self) -> str:
        """The build argument that takes the tag of `base`."""
        for _, image, _ in _FROM.findall(self.dockerfile):
            if variable := _VARIABLE.fullmatch(image):
                return variable[1] or variable[2]
        raise JobError(
            f"{self.name}/Dockerfile has no place for its 'base'. Start it with `ARG BASE` and `FROM ${{BASE}}`."
        )

    def parents(self) -> list[str]:
        """The images that it starts from, as far as they can be told without Docker's own parser."""
        values = dict(_ARG.findall(_FROM.split(self.dockerfile)[0])) | dict(self.args)
        stages, parents = {"scratch"}, []
        for platform, typed, stage in _FROM.findall(self.dockerfile):
            image = _VARIABLE.sub(lambda variable: values.get(variable[1] or variable[2], "$"), typed)
            if not platform and re.fullmatch(r"[\w./:@-]+", image) and image.lower() not in stages:
                parents.append(image)
            stages.add(stage.lower())
        return parents

    def tag(self, parent_ids: Sequence[str]) -> str:
        digest = hashlib.sha256(json.dumps([sorted(self.args.items()), parent_ids]).encode())
        for name in self._files:
            digest.update(json.dumps([name, _fingerprint(self._folder / name)]).encode())
        repository = "-".join(re.findall(r"[a-z0-9]+", self._folder.name.lower())) or "image"
        return f"lanes/{repository}:{digest.hexdigest()[:16]}"

    def archive(self) -> IO[bytes]:
        return cast(IO[bytes], create_archive(str(self._folder), self._files))

    @cached_property
    def _files(self) -> list[str]:
        ignore = self._folder / ".dockerignore"
        lines = [line.strip() for line in _text(ignore).splitlines()] if ignore.exists() else []
        patterns = [line for line in lines if line and not line.startswith("#")]
        # Run folders change with every run, and would make every tag a new one.
        return sorted(exclude_paths(str(self._folder), [*patterns, "**/.lanes"]))


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")


def _fingerprint(path: Path) -> str:
    if path.is_symlink():
        return f"link {os.readlink(path)}"
    if not path.is_file():
        return "folder"
    try:
        with path.open("rb") as file:
            return f"{path.stat().st_mode:o} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError as error:
        raise JobError(f"{path} cannot be read: {error.strerror}. List it in .dockerignore, or fix that.") from error
