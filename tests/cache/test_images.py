import os

from tests.executors.docker.conftest import api, busybox, daemon, shell_only  # noqa: F401


def test_a_tag_that_has_moved_to_another_image_is_a_miss(project, api, busybox, shell_only):  # noqa: F811
    tag = f"lanes-test/cached-{os.urandom(4).hex()}"
    project.jobs(f"a: {{run: 'true', inputs: lanes.yaml, container: {tag}}}")
    api.tag(busybox, tag)
    try:
        assert [project.run(expect=0).outcomes["main/a"] for _ in range(2)] == ["passed", "cached"]
        api.tag(shell_only, tag)
        assert project.run(expect=0).job("main/a")["notes"] == [
            "cache miss: the image of the container changed",
            "its cache key covers the whole repository: it runs unobserved, because it is in a container",
        ]
    finally:
        api.remove_image(tag)
