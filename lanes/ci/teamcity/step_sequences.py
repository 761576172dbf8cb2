"""Lists the steps of a machine's build and of a merge build."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from lanes.ci.step_scripts import StepScripts, quote
from lanes.ci.teamcity.build_step import ON_DEFAULT_BRANCH, ON_OTHER_BRANCH, BuildStep, ExecutionMode
from lanes.config.load import Project
from lanes.config.model.teamcity_settings import TeamCityStep
from lanes.config.python_version import parse_python
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.layout import Layout, Machine, pythons_of
from lanes.report.sanitize import one_line

# The work folder is inside the checkout, because the paths in artifact rules are relative to the checkout:
# https://www.jetbrains.com/help/teamcity/configuring-general-settings.html#Artifact+Paths
WORK_DIR = ".lanes/ci"
CACHE_DIR = f"{WORK_DIR}/cache"
DOWNLOADS_DIR = f"{WORK_DIR}/downloads"

_PROJECT_VENV = f"{WORK_DIR}/project-venv"
_WITHHELD_CACHE = f"{WORK_DIR}/withheld-cache"
_UNCHANGED_MARK = f"{WORK_DIR}/unchanged"  # If this file exists, the path filters have left the machine out.
_BRANCH_MARK = f"{WORK_DIR}/other-branch"  # If this file exists, the merge applies the path filters.


class ScriptWords(Struct, frozen=True):
    """The bash words in which the scripts of similar machines differ. Each is plain text or reads a variable."""

    machine_id: str
    pythons: str  # The versions, separated by spaces.
    python_program: str  # If there is exactly one Python, this is the name of its link.

    @classmethod
    def of(cls, machine_id: str, jobs: Iterable[PipelineJob]) -> "ScriptWords":
        """Return the words as plain text. None of them needs quotes."""
        pythons = pythons_of(jobs)
        only_python = parse_python(pythons[0]) if len(pythons) == 1 else None
        return cls(machine_id, " ".join(pythons), only_python.program if only_python else "")


class StepSequences:
    """Lists the steps of the builds for the project in `folder`, which is a path from the top of the repository."""

    def __init__(self, project: Project, layout: Layout, folder: str) -> None:
        self._project = project
        self._layout = layout
        self._settings = project.settings.ci.teamcity
        self._scripts = StepScripts(project, folder, f"$PWD/{WORK_DIR}")
        self._base_word = quote(f"refs/remotes/origin/{self._settings.default_branch}")

    def uses_cache(self, machine: Machine) -> bool:
        """Return whether the machine's build has the Build Cache feature."""
        return self._scripts.uses_cache(self._project.lanes[machine.lane].ci)

    def has_path_filter(self, machine: Machine) -> bool:
        """Return whether a branch can leave the machine out."""
        return all(self._project.lanes[lane].ci.paths for lane in machine.started_by)

    def any_has_path_filter(self, lanes: Iterable[str]) -> bool:
        """Return whether a branch can leave out one of the lanes."""
        return any(self._project.lanes[lane].ci.paths for lane in lanes)

    def for_machine(
        self, machine: Machine, words: ScriptWords, has_secrets: bool, in_container: bool
    ) -> list[BuildStep]:
        """Return the steps that run the machine's jobs and pack its run folder."""
        ci = self._project.lanes[machine.lane].ci
        uses_cache = self.uses_cache(machine)
        # With secrets, no downloads are saved, so the agent's own caches of pip and uv are of more use.
        variables = self._variables(caches_downloads=uses_cache and not has_secrets, in_container=in_container)
        work = [self._preparation(words), *_user_steps("Set-up", [*self._settings.setup, *ci.teamcity.setup])]
        if machine.sources:
            work.append(self._unpacking())
        work += [
            BuildStep("Run", self._scripts.run(words.machine_id, ci, has_sources=bool(machine.sources))),
            BuildStep("Teardown", self._scripts.teardown(), "ALWAYS"),
            BuildStep("Pack", self._scripts.pack(words.machine_id), "ALWAYS"),
            *_user_steps("After the run", [*self._settings.after_run, *ci.teamcity.after_run]),
        ]
        if self.has_path_filter(machine):
            work = [self._path_filter(machine), *_starting_with(f"[ ! -e {_UNCHANGED_MARK} ] || exit 0", work)]
        if uses_cache:
            work += self._cache_steps(has_secrets)
        return [self._installation(machine.jobs), *_starting_with(self._activation(variables), work)]

    def for_merge(self, lanes: Sequence[str], trigger: str, digest: str, in_container: bool) -> list[BuildStep]:
        """Return the steps that merge the results of these lanes, and run the jobs that were left for the merge."""
        jobs = self._layout.merge_jobs_for(lanes)
        variables = self._variables(caches_downloads=False, in_container=in_container)
        work = [self._preparation(ScriptWords.of("", jobs), with_venv=bool(jobs or self._settings.after_merge))]
        if jobs:
            work += _user_steps("Set-up", self._settings.setup)
        merge = self._scripts.merge(quote(f"teamcity:{trigger}"))
        if self.any_has_path_filter(lanes):
            work.append(BuildStep("Allow path filters", [f"touch {_BRANCH_MARK}"], conditions=ON_OTHER_BRANCH))
            merge = [
                f'if [ -e {_BRANCH_MARK} ]; then base={self._base_word}; else base=""; fi',
                *self._scripts.merge(quote(f"teamcity:{trigger}"), '--base "$base"'),
            ]
        check = self._scripts.check_up_to_date("teamcity", f"--digest {digest}")
        work += [
            self._unpacking(),
            BuildStep("Merge", merge),
            BuildStep("Check that these settings are up to date", check, "RUN_ON_FAILURE"),
            BuildStep("Teardown", self._scripts.teardown(), "ALWAYS"),
            # A machine's build can fail although its run has passed, which only the status of this build shows.
            *_user_steps("After the merge", self._settings.after_merge, "RUN_ON_SUCCESS"),
        ]
        return [self._installation(jobs), *_starting_with(self._activation(variables), work)]

    def _variables(self, caches_downloads: bool, in_container: bool) -> dict[str, str]:
        variables = self._scripts.download_variables if caches_downloads else {}
        if in_container:  # Each step has a container of its own, so only the checkout lasts until the next one.
            variables["UV_PYTHON_INSTALL_DIR"] = f"$PWD/{WORK_DIR}/pythons"
        return variables

    def _activation(self, variables: dict[str, str]) -> str:
        """Return the line that puts the project's environment and `lanes` on the PATH, and sets the variables."""
        return _export({"PATH": f"$PWD/{_PROJECT_VENV}/bin:{self._scripts.bin_dir}:$PATH", **variables})

    def _installation(self, jobs: Sequence[PipelineJob]) -> BuildStep:
        """Return the step that installs Lanes. It uses no carried downloads, because Lanes is what checks the cache."""
        script = [
            # The checkout is clean, so only a commit can have put something there.
            f"rm -rf {WORK_DIR}/{{bin,parts,run,*.tgz}} {_UNCHANGED_MARK} {_BRANCH_MARK}",
            f"mkdir -p {WORK_DIR}",
            f"echo '*' > {WORK_DIR}/.gitignore",
        ]
        return BuildStep("Install Lanes", script + self._scripts.install(self._settings.python, jobs))

    def _path_filter(self, machine: Machine) -> BuildStep:
        """Return the step that leaves the machine out if all its lanes are unchanged. After any error, it runs."""
        script = [f"unchanged=$({self._scripts.list_unchanged_lanes(self._base_word)}) || exit 0"]
        for lane in machine.started_by:
            script.append(f"""[[ $unchanged == *'"{self._layout.lane_ids[lane]}"'* ]] || exit 0""")
        script.append(f"touch {_UNCHANGED_MARK}")
        script.append("""echo "##teamcity[buildStatus text='Skipped: no file in ci.paths has changed']\"""")
        return BuildStep("Apply path filters", script, conditions=ON_OTHER_BRANCH)

    def _preparation(self, words: ScriptWords, with_venv: bool = True) -> BuildStep:
        """Return the step that restores Lanes' state, provides the Pythons and makes the project's environment.

        With that environment, `pip install` works where the system's Python refuses it, and leaves the agent as it is.
        """
        script = self._scripts.restore_state()
        if words.pythons:
            script += self._scripts.provide_pythons([words.pythons])
        python = quote(self._settings.python)
        if words.python_program:
            # Started through a link, some of uv's Pythons make an environment that cannot find its standard library:
            # https://github.com/astral-sh/python-build-standalone/issues/380
            python = f'"$(readlink "{self._scripts.bin_dir}/{words.python_program}")"'
        if with_venv:
            script += [f"rm -rf {_PROJECT_VENV}", f'{python} -m venv "$PWD/{_PROJECT_VENV}"']
        return BuildStep("Prepare", script)

    def _unpacking(self) -> BuildStep:
        return BuildStep("Unpack", self._scripts.unpack("*/*.tgz"))

    def _cache_steps(self, has_secrets: bool) -> list[BuildStep]:
        """Return the last steps of a machine, which leave a cache for TeamCity to publish only on the default branch.

        The Build Cache feature has no condition of its own, and its documentation does not say how it keeps branches
        apart. So every build first moves the folder away, and only a build of the default branch brings it back.
        """
        withhold = [f"rm -rf {_WITHHELD_CACHE}", f"mv {CACHE_DIR} {_WITHHELD_CACHE} 2> /dev/null || rm -rf {CACHE_DIR}"]
        limit = self._settings.max_cache_size // 1024
        save = [
            f"[ -e {WORK_DIR}/run/result.json ] || exit 0",
            "set +e",
            f'give_up() {{ echo "No cache is published, because $1."; rm -rf {CACHE_DIR}; exit 0; }}',
            f'fits() {{ [ "$(du -sk {CACHE_DIR} | cut -f 1)" -le {limit} ]; }}',
            f"[ ! -e {_WITHHELD_CACHE} ] || mv {_WITHHELD_CACHE} {CACHE_DIR}",
            *(f"{line} || give_up 'it could not be saved'" for line in self._scripts.save_state(has_secrets)),
            f"fits || rm -rf {CACHE_DIR}/downloads",
            "fits || give_up 'it is larger than ci.teamcity.max_cache_size'",
        ]
        return [
            BuildStep("Withhold the cache", withhold, "ALWAYS"),
            BuildStep("Save the default branch's cache", save, "RUN_ON_FAILURE", ON_DEFAULT_BRANCH),
        ]


def _user_steps(title: str, steps: Sequence[TeamCityStep], mode: ExecutionMode = "DEFAULT") -> list[BuildStep]:
    """Return the user's own steps. One without a name gets the title and a number."""
    return [
        BuildStep(
            name=one_line(step.name or f"{title} {number}"),
            script=step.run.rstrip("\n").split("\n"),
            mode="RUN_ON_FAILURE" if step.always else mode,
            conditions=ON_DEFAULT_BRANCH if step.default_branch_only else (),
        )
        for number, step in enumerate(steps, start=1)
    ]


def _starting_with(line: str, steps: Iterable[BuildStep]) -> list[BuildStep]:
    return [BuildStep(step.name, [line, *step.script], step.mode, step.conditions) for step in steps]


def _export(variables: dict[str, str]) -> str:
    return " ".join(["export", *(f'{name}="{value}"' for name, value in variables.items())])
