"""Finds the ids of the Docker images that a job uses, for a key."""

from lanes.config.model.container import Image
from lanes.engine.job_context import JobContext


def image_ids(ctx: JobContext) -> dict[str, str]:
    """Return the id of the image of the job's container and of each service. Missing images are fetched."""
    job = ctx.job.definition
    images: dict[str, Image] = {f"service {name}": service for name, service in job.services.items()}
    if job.container:
        images["container"] = job.container
    if not images:
        return {}
    from lanes.executors.docker.client.daemon import Daemon
    from lanes.executors.docker.images.provide import ImageProvider

    with Daemon() as daemon:
        provider = ImageProvider(daemon, ctx.paths, ctx.output, ctx.run.id, ctx.job.id)
        return {role: provider.get(image)["Id"] for role, image in images.items()}
