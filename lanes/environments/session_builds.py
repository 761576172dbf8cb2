"""Gets the wheels of the local projects that one Nox session installs."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from lanes.environments.install_request import InstallRequest, LocalProject
from lanes.environments.pip_settings import NeedsPip, with_settings
from lanes.environments.project_layer import BuiltProject
from lanes.environments.project_wheel import BuildFailed, build_wheel
from lanes.environments.resolution import is_unreachable
from lanes.environments.session_settings import SessionSettings
from lanes.environments.uv_installer import UvInstaller
from lanes.system.file_status import hash_file


class SessionBuilds:
    """The builds of a session whose base interpreter is `python`. `log` and `note` are as in `KeptEnvironment`."""

    def __init__(
        self, settings: SessionSettings, python: Path, log: Callable[[str], None], note: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._python = python
        self._log = log
        self._note = note
        self._started: dict[LocalProject, Future[BuiltProject]] = {}
        self._built: set[LocalProject] = set()

    def start(self, uv: UvInstaller, request: InstallRequest) -> None:
        """Begin to build the request's projects in the background. `build` returns these wheels until `forget`."""
        pool = ThreadPoolExecutor(max_workers=1)  # One build may generate files that the next one reads.
        for project in request.projects:
            if project not in self._started:
                self._started[project] = pool.submit(self._build_now, uv, request, project)
        pool.shutdown(wait=False)

    def forget(self) -> None:
        """Check each project again from now on, because the session's own code may have changed it."""
        self._started.clear()

    def build(self, uv: UvInstaller, request: InstallRequest, project: LocalProject) -> BuiltProject:
        """Return the project with an up-to-date wheel. Raise `NeedsPip` if it cannot be built."""
        started = self._started.get(project)
        return started.result() if started else self._build_now(uv, request, project)

    def _build_now(self, uv: UvInstaller, request: InstallRequest, project: LocalProject) -> BuiltProject:
        if project.path.is_file():
            return BuiltProject(project, project.path, hash_file(str(project.path)))
        build = partial(
            build_wheel,
            project.path,
            project=Path(self._settings.project),
            python=self._python,
            editable=project.editable,
            uv=[uv.program],
            fresh=self._settings.fresh and project not in self._built,
            say=self._log,
        )
        self._built.add(project)
        env = with_settings(uv.env, request.index_settings())
        try:
            try:
                wheel = build(env=env)
            except BuildFailed as error:
                if self._settings.on_ci or not is_unreachable(str(error)):
                    raise
                wheel = build(env=env | {"UV_OFFLINE": "1"})
                self._note("the package index is unreachable, so the build backend was reused without updates")
        except BuildFailed:
            raise NeedsPip("a project whose build has failed") from None
        return BuiltProject(project, wheel.path, wheel.digest)
