"""Provides the image that a job asks for: finds it on the daemon, pulls it, or builds it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lanes.config.model.container import Build, Image
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.images.pull import InspectedImage, ProgressMessage, find_image, pull_image, raise_if_error
from lanes.system.filesystem import wait_for_lock
from lanes.text import safe_name

if TYPE_CHECKING:
    from lanes.executors.docker.images.build_context import BuildContext
    from lanes.executors.docker.images.dockerfile import Dockerfile

# This matches a line of BuildKit's output that starts a step, such as "#5 [2/3] RUN make".
_BUILDKIT_STEP = re.compile(rb"#\d+ (\[[^]]*\d+/\d+\] .*)")


def name_of(image: InspectedImage) -> str:
    """Return the name or tag by which the image was looked up."""
    return str(image["Name"])


def _onbuild_triggers(images: Iterable[InspectedImage]) -> Iterator[str]:
    """Yield the instructions that the images' `ONBUILD` lines add to each build that starts from them."""
    for image in images:
        config = image.get("Config") or {}
        yield from config.get("OnBuild") or []


class ImageProvider:
    """Finds, pulls and builds images for one job, and shows the progress in the job's output."""

    def __init__(
        self, daemon: Daemon, paths: JobPaths, output: JobOutput, run_id: str, job_id: str, trial: int = 0
    ) -> None:
        self._daemon = daemon
        self._paths = paths
        self._output = output
        # Crash recovery recognises a `docker build` command as one of the job's processes by these variables.
        self._job_markers = {"LANES_RUN_ID": run_id, "LANES_JOB": job_id, "LANES_TRIAL": str(trial or 1)}

    def get(self, image: Image) -> InspectedImage:
        """Return the image, after pulling or building it if the daemon does not have it yet."""
        if image.build:
            return self._build_with_base(image.build)
        return self._pull_if_missing(str(image.image))

    def _pull_if_missing(self, name: str) -> InspectedImage:
        """Return the image of this name, after pulling it if the daemon does not have it."""
        if image := find_image(self._daemon, name):
            return image
        activity = f"pulling {name}"
        self._output.progress(activity, lasting=True)
        pull_image(self._daemon, name, _ProgressDisplay(self._output, activity).show_message)
        return self._require(name)

    def _build_with_base(self, build: Build) -> InspectedImage:
        """Build the `base` if there is one, and then the image itself, which gets the base's tag as an argument."""
        from lanes.executors.docker.images.build_context import BuildContext

        root = self._paths.project
        context = BuildContext(root, build.context, build.args)
        if build.base is None:
            return self._build_if_needed(context)
        base_argument = context.base_argument()
        args = {name: value for name, value in build.args.items() if name != base_argument}
        base = self._build_if_needed(BuildContext(root, build.base, args))
        return self._build_if_needed(BuildContext(root, build.context, args | {base_argument: name_of(base)}))

    def _build_if_needed(self, context: BuildContext) -> InspectedImage:
        """Return the image whose tag matches the content of the build context, and build it if there is none."""
        from lanes.executors.docker.images.dockerfile import onbuild_dockerfile

        parents = [self._pull_if_missing(name) for name in context.parents()]
        tag = context.tag([parent["Id"] for parent in parents])
        inherited = onbuild_dockerfile(_onbuild_triggers(parents))
        # If the build has inputs that the tag does not depend on, such as a URL, an image with that tag may be stale.
        # The builder then runs every time, and its own cache keeps that quick.
        may_reuse = not (context.dockerfile.has_unknown_inputs() or inherited.reads_outside_context())
        if may_reuse and (image := find_image(self._daemon, tag)):
            return image
        with self._build_lock(tag):
            if may_reuse and (image := find_image(self._daemon, tag)):
                return image
            self._output.progress(f"building {context.name} as {tag}", lasting=True)
            self._run_builder(context, tag, inherited)
        return self._require(tag)

    def _run_builder(self, context: BuildContext, tag: str, inherited: Dockerfile) -> None:
        """Build with BuildKit, or with the classic builder if BuildKit is not available.

        Raise `JobError` if BuildKit is not available and the Dockerfile uses syntax that needs it.
        """
        from lanes.executors.docker.images import classic_builder
        from lanes.executors.docker.images.buildkit import BuildKit, refuse_buildkit_syntax

        display = _ProgressDisplay(self._output, f"building {context.name}")
        buildkit = BuildKit(self._daemon.endpoint)
        if not buildkit.why_unavailable:
            buildkit.build(context, tag, self._paths.scratch, self._job_markers, display.show_buildkit_line)
            return
        refuse_buildkit_syntax(context, buildkit.why_unavailable)
        self._output.log.say(
            f"using the classic builder, because BuildKit is not available: {buildkit.why_unavailable}"
        )
        remedy = "The output is in the job's log. It is the classic builder's, because BuildKit is not available."
        images = [*context.dockerfile.images(in_every_stage=True), *inherited.images()]
        # No credential helper is asked about an image that the builder need not pull.
        to_pull = [image.name for image in images if image.has_platform or not find_image(self._daemon, image.name)]
        with self._daemon.trying(f"build {context.name}", remedy) as api:
            api.set_build_logins(to_pull)
            for message in classic_builder.build(api, context, tag):
                raise_if_error(message)
                display.show_message(message)

    @contextmanager
    def _build_lock(self, tag: str) -> Iterator[None]:
        """Hold a lock for the tag, so that jobs that need the same image wait for the first one's build."""
        path = self._paths.state / "builds" / f"{safe_name(tag)}.lock"
        lock = wait_for_lock(path, lambda: self._output.progress(f"waiting for another job to build {tag}"))
        try:
            yield
        finally:
            os.close(lock)

    def _require(self, name: str) -> InspectedImage:
        """Return an image that has just been pulled or built. Raise `JobError` if the daemon does not have it."""
        if image := find_image(self._daemon, name):
            return image
        raise JobError(f"Docker does not have the image {name} after pulling or building it. Check the daemon's log.")


class _ProgressDisplay:
    """Shows the output of one pull or build in the job's log, and its present step in the job's progress line."""

    def __init__(self, output: JobOutput, activity: str) -> None:
        self._output = output
        self._activity = activity
        self._downloaded_by_layer: dict[str, int] = {}
        self._size_by_layer: dict[str, int] = {}

    def show_buildkit_line(self, line: bytes) -> None:
        """Show one line of the output of `docker build`."""
        self._output.log.write(line)
        if step := _BUILDKIT_STEP.match(line):
            self._output.progress(f"{self._activity}: {step[1].decode(errors='replace')}")

    def show_message(self, message: ProgressMessage) -> None:
        """Show one of the daemon's messages about a pull or a classic build."""
        detail = message.get("progressDetail") or {}
        if text := message.get("stream"):
            self._output.log.write(text.encode(errors="replace"))
            if text.startswith("Step "):
                self._output.progress(f"{self._activity}: {text.strip()}")
        elif message.get("status") == "Downloading" and detail.get("total"):
            self._downloaded_by_layer[message["id"]] = detail.get("current", 0)
            self._size_by_layer[message["id"]] = detail["total"]
            downloaded = sum(self._downloaded_by_layer.values()) / 1e6
            total = sum(self._size_by_layer.values()) / 1e6
            self._output.progress(f"{self._activity}: {downloaded:,.0f} of {total:,.0f} MB")
        elif "status" in message and not detail:
            self._output.log.write(f"{message.get('id', '')} {message['status']}\n".lstrip().encode())
