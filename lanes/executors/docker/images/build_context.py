"""A build context: a folder with a Dockerfile. The tag of its image is computed from its content."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from lanes.errors import JobError
from lanes.executors.docker.images import dockerignore
from lanes.executors.docker.images.dockerfile import Dockerfile

# Increase this number when the same files would give another image, so that no image of an earlier version is reused.
_TAG_FORMAT = 2
_IGNORE_FILES = ("Dockerfile.dockerignore", ".dockerignore")  # Only the first of these that exists is used.


class BuildContext:
    """The files and arguments of one image build. `name` is the folder's path from `root`, as the config has it."""

    def __init__(self, root: Path, name: str, args: Mapping[str, str]) -> None:
        self.name = name
        self.args = args
        self._folder = (root / name).resolve()

    @cached_property
    def dockerfile_bytes(self) -> bytes:
        try:
            return (self._folder / "Dockerfile").read_bytes()
        except OSError as error:
            raise JobError(
                f"{self.name}/Dockerfile cannot be read: {error.strerror}. 'build' names the folder that holds it."
            ) from error

    @cached_property
    def dockerfile(self) -> Dockerfile:
        return Dockerfile(self.dockerfile_bytes.decode("utf-8-sig", errors="replace"), self.args)

    def base_argument(self) -> str:
        """Return the name of the build argument that gets the `base` image's tag, such as BASE in `FROM ${BASE}`."""
        if name := self.dockerfile.base_argument():
            return name
        raise JobError(
            f"{self.name}/Dockerfile has no place for its 'base'. Start it with `ARG BASE` and `FROM ${{BASE}}`."
        )

    def parents(self) -> list[str]:
        """Return the names of the images that the Dockerfile uses in `FROM`, `COPY --from` and `RUN --mount`.

        Left out are images in unused stages, images with `--platform`, and names with a variable of unknown value.
        """
        return [image.name for image in self.dockerfile.images() if not image.has_platform]

    def tag(self, parent_ids: Sequence[str]) -> str:
        """Return a tag that changes with the files, the arguments, the platform and the ids of the parent images."""
        platform = os.environ.get("DOCKER_DEFAULT_PLATFORM", "")  # The `docker` command builds for this platform.
        digest = hashlib.sha256(json.dumps([_TAG_FORMAT, platform, sorted(self.args.items()), parent_ids]).encode())
        digest.update(hashlib.sha256(self.dockerfile_bytes).digest())
        for name in self.files:
            digest.update(json.dumps([name, _fingerprint(self._folder / name)]).encode())
        repository = "-".join(re.findall(r"[a-z0-9]+", self._folder.name.lower())) or "image"
        return f"lanes/{repository}:{digest.hexdigest()[:16]}"

    @cached_property
    def files(self) -> list[str]:
        """The paths in the build context, each folder before its content."""
        try:
            return dockerignore.included_paths(self._folder, self._ignore_patterns())
        except OSError as error:
            raise _unreadable_error(error) from error

    def path(self, name: str) -> Path:
        """Return the path on the host of one of the context's `files`."""
        return self._folder / name

    def copy_context(self, target: Path) -> None:
        """Copy the build context into the empty folder `target`. Sockets, pipes and devices are left out."""
        folders = []
        for name in self.files:
            source = self._folder / name
            if source.is_symlink() or source.is_file():
                shutil.copy2(source, target / name, follow_symlinks=False)
            elif source.is_dir():
                (target / name).mkdir()
                folders.append(name)
        # The folders get their permissions last, because a folder may be read-only.
        for name in reversed(folders):
            shutil.copystat(self._folder / name, target / name)

    def _ignore_patterns(self) -> list[dockerignore.Pattern]:
        """Return the patterns of the context's ignore file, or none if it has no such file."""
        for name in _IGNORE_FILES:
            if (self._folder / name).exists():
                try:
                    return dockerignore.parse((self._folder / name).read_text("utf-8-sig", errors="replace"))
                except ValueError as error:
                    raise JobError(f"{self.name}/{name}: {error}. Correct that line.") from None
        return []


def _fingerprint(path: Path) -> str:
    """Return a link's target, or else the mode and, for a regular file, the digest of its content."""
    if path.is_symlink():
        return f"link {os.readlink(path)}"
    try:
        mode = f"{path.stat().st_mode:o}"
        if not path.is_file():
            return mode
        with path.open("rb") as file:
            return f"{mode} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError as error:
        raise _unreadable_error(error) from error


def _unreadable_error(error: OSError) -> JobError:
    return JobError(f"{error.filename} cannot be read: {error.strerror}. List it in .dockerignore, or fix that.")
