"""Carries out one `install` of a Nox session, by reusing its layers if a new installation would give the same files.

An installation has one layer for its dependencies, and one for each local project. So an edit to a project leaves the
dependencies alone.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from lanes.environments.install_request import InstallRequest, LocalProject
from lanes.environments.installation_key import request_digest, settings_key
from lanes.environments.kept import KeptEnvironment, describe_key_change
from lanes.environments.layers import Manifest
from lanes.environments.pip_settings import NeedsPip
from lanes.environments.project_layer import BuiltProject, install_project, previous_wheels
from lanes.environments.python_bounds import unsupported_packages
from lanes.environments.quick_check import quick_check
from lanes.environments.resolution import (
    Resolution,
    copied_projects,
    describe_changed_packages,
    has_local_parts,
    installed_packages,
    metadata_folders,
)
from lanes.environments.uv_installer import IndexUnreachable, UvInstaller
from lanes.environments.wheel_update import read_metadata
from lanes.system.value_digest import digest_of


class Installation:
    """The installation number `step` of a session.

    `build` returns a local project's wheel. `install_with_pip` is given only if the session has chosen pip as its
    installer; uv then merely decides whether the layers can be reused.
    """

    def __init__(
        self,
        kept: KeptEnvironment,
        step: int,
        request: InstallRequest,
        *,
        uv: UvInstaller,
        is_written_for_uv: bool,
        build: Callable[[LocalProject], BuiltProject],
        install_with_pip: Callable[[Sequence[str]], None] | None,
        on_ci: bool,
    ) -> None:
        self._kept = kept
        self._step = step
        self._request = request
        self._uv = uv
        self._is_written_for_uv = is_written_for_uv
        self._build = build
        self._install_with_pip = install_with_pip
        self._layer = kept.layer(step)
        self._is_patient = on_ci or self._layer.manifest is None  # There is no doing without the package index.
        # In a first run, the other requirements are resolved while the local projects are being built.
        self._without_projects: Future[Resolution] | None = None
        self._installed_before = installed_packages(kept.venv)

    def run(self, known: Resolution | None) -> None:
        """Leave the environment as the installation would. Raise `NeedsPip` if Nox has to install by itself.

        `known` is the answer of `quick_check` for the local projects' wheels of the last run, if the caller has it.
        """
        try:
            projects, checked = self._build_and_check(known)
            if checked is None or not self._reuse(projects, checked):
                self._reuse_or_install(projects, self._resolve(projects))
        except IndexUnreachable:
            if self._is_patient:
                raise
            projects = list(map(self._build, self._request.projects))
            if not self._reuse_without_index(projects):
                self._reuse_or_install(projects, self._uv.resolve(self._arguments(projects), patient=False))

    def _build_and_check(self, known: Resolution | None) -> tuple[list[BuiltProject], Resolution | None]:
        """Build the local projects, check the kept layer's files, and check its packages, all at the same time.

        The last of these needs the projects' metadata, so it starts from their wheels of the last run. Its resolution
        is None if the new wheels have other metadata, or if it has failed.
        """
        wanted = self._request.projects
        earlier = previous_wheels(self._kept, self._step, len(wanted))
        manifest = self._layer.manifest
        check = None
        with ThreadPoolExecutor() as pool:
            if manifest and earlier is not None and not known:
                check = pool.submit(self._quick_check, earlier, manifest)
            elif wanted and not manifest and self._request.requirements and not self._request.upgrades:
                self._without_projects = pool.submit(self._resolve_without_projects)
            builds = pool.submit(lambda: list(map(self._build, wanted)))
            self._kept.usable_manifest(self._layer)
            projects = builds.result()
        if not manifest or earlier is None:
            return projects, None
        if not all(map(_has_same_requirements, earlier, projects)):
            return projects, None
        return projects, check.result() if check else known

    def _resolve_without_projects(self) -> Resolution:
        """Resolve the other requirements. One that needs a local project must not get its namesake from the index."""
        names = [project.declared_name() for project in self._request.projects]
        if not all(names):
            raise NeedsPip("a project whose name only its build can tell")
        return self._uv.resolve_without(names, [*self._request.options, *self._request.requirements])

    def _resolve(self, projects: list[BuiltProject]) -> Resolution:
        """Resolve the request. The index is not asked again if the projects add nothing to what it has just said."""
        arguments = self._arguments(projects)
        if self._without_projects:
            with suppress(NeedsPip):
                newest = self._without_projects.result().installs
                resolution = self._uv.resolve_from_cache(arguments)
                if resolution.without([project.name for project in projects]).installs.items() <= newest.items():
                    return resolution
        return self._uv.resolve(arguments, self._is_patient)

    def _quick_check(self, wheels: Sequence[Path], manifest: Manifest) -> Resolution | None:
        arguments = self._request.arguments(wheels, not self._is_written_for_uv)
        try:
            return quick_check(self._uv, arguments, manifest, self._installed_before, self._is_patient)
        except IndexUnreachable:
            raise
        except NeedsPip:  # A package of last time may be gone from the index, and no longer be needed.
            return None

    def _reuse_without_index(self, projects: list[BuiltProject]) -> bool:
        """Put the kept layers in if the session asks for the same as last time, and return whether it does."""
        self._uv.go_offline()
        manifest = self._layer.manifest
        # A local file may have changed under the same name, and only a resolution notices that.
        is_local = manifest and (manifest.source_folders or has_local_parts(manifest.key))
        if manifest and not is_local and manifest.request == self._request_digest(projects) and self._layer.put_in():
            self._kept.note("the package index is unreachable, so its environment was reused without updates")
            self._install_projects(projects, manifest)
            return True
        self._kept.note("the package index is unreachable, so its packages can only come from uv's cache")
        return False

    def _reuse(self, projects: list[BuiltProject], resolution: Resolution) -> bool:
        """Put the kept layers in if both the request and its resolution are as last time, and return whether so."""
        manifest = self._layer.manifest
        if not manifest or manifest.request != self._request_digest(projects):
            return False
        if manifest.key != self._key(resolution, _own_names(projects, resolution)) or not self._layer.put_in():
            return False
        self._kept.log("The kept packages are up to date")
        self._install_projects(projects, manifest)
        return True

    def _reuse_or_install(self, projects: list[BuiltProject], resolution: Resolution) -> None:
        own_names = _own_names(projects, resolution)
        key = self._key(resolution, own_names)
        request = self._request_digest(projects)
        manifest = self._layer.manifest
        if manifest and manifest.key == key:
            manifest.request = request
            self._layer.save(manifest)
            if self._reuse(projects, resolution):
                return
        if manifest:
            reason = describe_changed_packages(manifest.key, key) or describe_key_change(manifest.key, key)
            self._kept.note(f"its packages were installed again, because {reason or 'other files were in their way'}")
        self._layer.discard()
        self._install_anew(projects, resolution, own_names, Manifest(key=key, request=request))

    def _install_anew(
        self, projects: list[BuiltProject], resolution: Resolution, own_names: set[str], manifest: Manifest
    ) -> None:
        """Run the installer, and record the dependencies' layer. The local projects then get layers of their own."""
        venv = self._kept.venv
        before = self._kept.snapshot()
        replaced = {*resolution.removes, *own_names}
        self._layer.back_up(before, [folder for name, folder in metadata_folders(venv).items() if name in replaced])
        self._run_installer(projects, resolution)
        if not self._is_written_for_uv and (unsupported := unsupported_packages(resolution.installs, venv)):
            self._uv.uninstall(unsupported)
            self._layer.undo(before)
            raise NeedsPip(f"{unsupported[0]}, whose newest release does not support this Python")
        if unpinned := resolution.unpinned_urls():
            self._kept.log(f"These packages are not kept, because the URL of {unpinned[0]} may serve other content")
        elif not resolution.without(own_names).matches(*self._installed_without(own_names)):
            self._kept.log("These packages are not kept, because the installer chose other ones than uv had resolved")
        else:
            for name, folder in resolution.source_folders().items():
                manifest.source_folders[folder] = name not in copied_projects(venv)
            if installed := own_names & metadata_folders(venv).keys():
                self._uv.uninstall(installed)
            self._layer.record(manifest, before, self._kept.known_files())
            self._install_projects(projects, manifest)
            return
        self._layer.discard()

    def _run_installer(self, projects: list[BuiltProject], resolution: Resolution) -> None:
        """Install the dependencies. The local projects are installed with them only where that cannot be avoided."""
        if self._install_with_pip:
            self._install_with_pip(self._request.arguments([project.wheel for project in projects]))
            return
        local = {*resolution.source_folders(), *resolution.local_files(self._find_links())}
        uncached = local.difference(project.name for project in projects if project.is_built)
        dependencies = resolution.without([project.name for project in projects])
        arguments = self._arguments(projects)
        # A requirements file may have hashes and options, and a URL has no version that would stand for it.
        if projects and not self._request.files and "://" not in "".join(dependencies.installs.values()):
            if not dependencies.installs:
                return
            arguments = [*dict.fromkeys([*self._request.options, "--no-deps"]), *dependencies.installs]
        if uncached or not self._uv.install_from_cache(arguments, dependencies):
            self._uv.install(self._arguments(projects), uncached)

    def _installed_without(self, names: set[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Return the packages from before the installation and those of now, without the named ones."""
        now = {name: version for name, version in installed_packages(self._kept.venv).items() if name not in names}
        return self._installed_before, now

    def _install_projects(self, projects: list[BuiltProject], manifest: Manifest) -> None:
        """Install the projects that the session names, and those that its requirements files name."""
        listed = [LocalProject(Path(folder), editable=editable) for folder, editable in manifest.source_folders.items()]
        for part, project in enumerate([*projects, *map(self._build, listed)], start=1):
            install_project(self._kept, self._kept.layer(self._step, part), project, self._uv)

    def _arguments(self, projects: list[BuiltProject]) -> list[str]:
        return self._request.arguments([project.wheel for project in projects], not self._is_written_for_uv)

    def _find_links(self) -> list[str]:
        return [*self._request.find_links, *filter(None, self._uv.env.get("UV_FIND_LINKS", "").split(","))]

    def _key(self, resolution: Resolution, own_names: set[str]) -> dict[str, str]:
        """Return the key of the dependencies' layer."""
        dependencies = resolution.without(own_names)
        return dependencies.key(self._find_links()) | {
            **dependencies.replaced_key(self._kept.venv),
            **settings_key(self._request, self._uv.env),
            "the installer": "pip" if self._install_with_pip else "uv",
            "the set of local projects": digest_of(
                (sorted(own_names & self._installed_before.keys()), sorted(resolution.source_folders().values()))
            ),
        }

    def _request_digest(self, projects: list[BuiltProject]) -> str:
        return request_digest(self._request, projects, self._installed_before)


def _own_names(projects: list[BuiltProject], resolution: Resolution) -> set[str]:
    """Return the names of the local projects, including those that a requirements file names."""
    return {*resolution.source_folders(), *(project.name for project in projects)}


def _has_same_requirements(earlier_wheel: Path, project: BuiltProject) -> bool:
    return earlier_wheel.name == project.wheel.name and read_metadata(earlier_wheel) == read_metadata(project.wheel)
