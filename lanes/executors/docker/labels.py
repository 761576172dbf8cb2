"""The labels that say whose a Docker object is."""

RUN = "lanes.run"
JOB = "lanes.job"
WORK = "lanes.work"  # a `layout.Work` as JSON, for a teardown by another process
SERVICE = "lanes.service"
CACHE = "lanes.cache"  # the folder, as it was typed
PROJECT = "lanes.project"
OWNER = "lanes.owner"  # the process that is to remove it, as <machine>:<pid>
# Containers inherit their image's labels. With RUN on an image, a sweep would remove other people's containers.
IMAGE = "lanes.image"
