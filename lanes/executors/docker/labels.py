"""The names of the labels that say which run, job and project a Docker object belongs to."""

RUN = "lanes.run"  # The run's id.
JOB = "lanes.job"  # The job's id.
WORK = "lanes.work"  # A `container_paths.ContainerWorkspace` as JSON, which crash recovery reads.
SERVICE = "lanes.service"  # The service's name in the config.
CACHE = "lanes.cache"  # The cached folder, as it is written in the config.
PROJECT = "lanes.project"  # The folder of lanes.yaml.
OWNER = "lanes.owner"  # The process that is responsible for removing the object, as <machine>:<pid>.
# Images get this label instead of RUN. A container inherits its image's labels, so with RUN on an image,
# `lanes sweep` would remove containers that other people have started from it.
IMAGE = "lanes.image"
