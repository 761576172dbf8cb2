import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images
from tests.executors.docker.helpers import Caller
from tests.executors.docker.proxy import Proxy
from tests.support import REPOSITORY, Project, tool, unavailable


@pytest.fixture(scope="session")
def daemon():
    with Daemon() as daemon:
        try:
            daemon.api.ping()
        except JobError as error:
            unavailable(str(error))
        if not daemon.endpoint.socket_path:
            unavailable("these tests need a Docker daemon on a local socket")
        yield daemon


@pytest.fixture(scope="session")
def api(daemon):
    return daemon.api


def image_fixture(fill):
    return pytest.fixture(lambda api: sample_images.make(api, fill), scope="session", name=fill.__name__)


busybox = image_fixture(sample_images.busybox)
shell_only = image_fixture(sample_images.shell_only)
no_shell = image_fixture(sample_images.no_shell)
python = image_fixture(sample_images.python)
jvm = image_fixture(sample_images.jvm)
postgres = image_fixture(sample_images.postgres)


@pytest.fixture
def with_buildkit(daemon, tmp_path):
    """Variables for a Docker config folder of the test's own, in which `docker buildx` works."""
    plugins = tmp_path / "docker-config" / "cli-plugins"
    plugins.mkdir(parents=True)
    folders = [os.environ["PATH"], REPOSITORY / "ci/.venv/tools/bin", Path.home() / ".docker/cli-plugins"]
    if buildx := shutil.which("docker-buildx", path=os.pathsep.join(map(str, folders))):
        (plugins / "docker-buildx").symlink_to(buildx)
    env = {"DOCKER_CONFIG": str(plugins.parent), "DOCKER_BUILDKIT": "1", "DOCKER_HOST": daemon.endpoint.url}
    if subprocess.run([tool("docker"), "buildx", "version"], env=os.environ | env, capture_output=True).returncode:
        unavailable("Docker's buildx plugin is not installed")
    return env


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For one run whose jobs several tests look at."""
    project = Project(tmp_path_factory.mktemp("project"))
    yield project
    project.close()


@pytest.fixture
def caller(daemon):
    """A project of a user who is not root. It is outside `tmp_path`, which only the tests' own user may enter."""
    home = Path(tempfile.mkdtemp(prefix="caller-")).resolve()
    caller = Caller(home, os.stat(daemon.endpoint.socket_path).st_gid)
    yield caller
    caller.close()
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def proxy(daemon):
    with Proxy(daemon.endpoint.socket_path) as proxy:
        yield proxy
