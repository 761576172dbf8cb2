"""Gets an image onto the daemon: already there, pulled or built."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lanes.config.model.container import Build, Image
from lanes.engine.job_context import JobContext
from lanes.errors import JobError
from lanes.executors.docker.client.api_errors import NotFound, Refused
from lanes.executors.docker.client.daemon import Daemon
from lanes.system.filesystem import wait_for_lock
from lanes.text import safe_name

if TYPE_CHECKING:
    from lanes.executors.docker.images.build_context import BuildContext
    from lanes.executors.docker.images.dockerfile import Dockerfile

Inspected = dict[str, Any]

_BUILDKIT_STEP = re.compile(rb"#\d+ (\[[^]]*\d+/\d+\] .*)")


def identities(ctx: JobContext) -> dict[str, str]:
    """The id of each image that the job uses."""
    job = ctx.job.definition
    used: dict[str, Image] = {f"service {name}": service for name, service in job.services.items()}
    if job.container:
        used["container"] = job.container
    with Daemon() as daemon:
        return {role: Images(ctx, daemon).get(image)["Id"] for role, image in used.items()}


def name_of(image: Inspected) -> str:
    return str(image["Name"])


def _triggers(image: Inspected) -> list[str]:
    """Return the instructions that an image's `ONBUILD` lines add to each build that starts from it."""
    return (image.get("Config") or {}).get("OnBuild") or []


class Images:
    def __init__(self, ctx: JobContext, daemon: Daemon) -> None:
        self._ctx = ctx
        self._daemon = daemon

    def get(self, image: Image) -> Inspected:
        return self._built(image.build) if image.build else self._pulled(str(image.image))

    def present(self, name: str) -> Inspected | None:
        with self._daemon.launching(f"look up the image {name}", "Check its name.") as api:
            try:
                return {**api.inspect_image(name), "Name": name}
            except NotFound:
                return None

    def _pulled(self, name: str) -> Inspected:
        if image := self.present(name):
            return image
        self._ctx.output.progress(f"pulling {name}", lasting=True)
        purpose = f"pull the image {name}"
        remedy = "Check the image's name and tag, and run `docker login` if its registry is private."
        with self._daemon.trying(purpose, remedy) as api:
            login = api.login_for(name)
        with self._daemon.trying(purpose, f"{remedy} {login.helper_failure}") as api:
            self._follow(api.pull(name, stream=True, decode=True, auth_config=login.credentials), f"pulling {name}")
        return self._fresh(name)

    def _built(self, build: Build) -> Inspected:
        from lanes.executors.docker.images.build_context import BuildContext

        root = self._ctx.paths.project
        recipe = BuildContext(root, build.context, build.args)
        if build.base is not None:
            shared = {name: value for name, value in build.args.items() if name != recipe.base_argument()}
            base = self._build(BuildContext(root, build.base, shared))
            recipe = BuildContext(root, build.context, shared | {recipe.base_argument(): name_of(base)})
        return self._build(recipe)

    def _build(self, recipe: BuildContext) -> Inspected:
        from lanes.executors.docker.images.dockerfile import inherited_from

        parents = [self._pulled(name) for name in recipe.parents()]
        tag = recipe.tag([parent["Id"] for parent in parents])
        inherited = inherited_from(trigger for parent in parents for trigger in _triggers(parent))
        # If the tag cannot cover all inputs, the builder has to look. Its own cache makes that quick.
        may_reuse = not (recipe.dockerfile.has_unknown_inputs() or inherited.reads_outside_context())
        if may_reuse and (image := self.present(tag)):
            return image
        with self._only_builder(tag):
            if may_reuse and (image := self.present(tag)):
                return image
            self._ctx.output.progress(f"building {recipe.name} as {tag}", lasting=True)
            self._run_builder(recipe, tag, inherited)
        return self._fresh(tag)

    def _run_builder(self, recipe: BuildContext, tag: str, inherited: Dockerfile) -> None:
        """Build with BuildKit, or else with the classic builder if that gives the same image."""
        from lanes.executors.docker.images.buildkit import BuildKit, refuse_buildkit_syntax

        ctx, activity = self._ctx, f"building {recipe.name}"

        def show(line: bytes) -> None:
            ctx.output.log.write(line)
            if step := _BUILDKIT_STEP.match(line):
                ctx.output.progress(f"{activity}: {step[1].decode(errors='replace')}")

        buildkit = BuildKit(self._daemon.endpoint)
        if not buildkit.why_unavailable:
            # By these variables, crash recovery knows the command for one of the job's processes.
            buildkit.build(recipe, tag, ctx.paths.scratch, {"LANES_RUN_ID": ctx.run.id, "LANES_JOB": ctx.job.id}, show)
            return
        refuse_buildkit_syntax(recipe, buildkit.why_unavailable)
        ctx.output.log.say(f"using the classic builder, because BuildKit is not available: {buildkit.why_unavailable}")
        remedy = "The output is in the job's log. It is the classic builder's, because BuildKit is not available."
        images = [*recipe.dockerfile.images(in_every_stage=True), *inherited.images()]
        # No credential helper is asked about an image that the builder need not pull.
        to_pull = [image.name for image in images if image.has_platform or not self.present(image.name)]
        with self._daemon.trying(f"build {recipe.name}", remedy) as api:
            from lanes.executors.docker.images import classic_builder

            api.log_in_for(to_pull)
            self._follow(classic_builder.build(api, recipe, tag), activity)

    @contextmanager
    def _only_builder(self, tag: str) -> Iterator[None]:
        """Jobs that need the same image wait for the first one's build."""
        path = self._ctx.paths.state / "builds" / f"{safe_name(tag)}.lock"
        lock = wait_for_lock(path, lambda: self._ctx.output.progress(f"waiting for another job to build {tag}"))
        try:
            yield
        finally:
            os.close(lock)

    def _fresh(self, name: str) -> Inspected:
        if image := self.present(name):
            return image
        raise JobError(f"Docker ended its work on the image {name} without making it. Check the daemon's log.")

    def _follow(self, messages: Iterable[dict[str, Any]], activity: str) -> None:
        layers: dict[str, tuple[int, int]] = {}
        for message in messages:
            if error := message.get("error") or message.get("errorDetail", {}).get("message"):
                raise Refused(error)
            detail = message.get("progressDetail") or {}
            if text := message.get("stream"):
                self._ctx.output.log.write(text.encode(errors="replace"))
                if text.startswith("Step "):
                    self._ctx.output.progress(f"{activity}: {text.strip()}")
            elif message.get("status") == "Downloading" and detail.get("total"):
                layers[message["id"]] = detail.get("current", 0), detail["total"]
                done, total = map(sum, zip(*layers.values(), strict=True))
                self._ctx.output.progress(f"{activity}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")
            elif "status" in message and not detail:
                self._ctx.output.log.write(f"{message.get('id', '')} {message['status']}\n".lstrip().encode())
