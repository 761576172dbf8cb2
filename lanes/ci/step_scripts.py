"""Builds the bash scripts for the steps of a generated pipeline. They are the same on every CI server."""

import os
import posixpath
import shlex
from collections.abc import Iterable, Sequence

from msgspec import Struct

from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.pipeline.job_graph import PipelineJob
from lanes.secrets.scan_folder import UNSAFE

# If the config has no `ci.install`, the pipeline reads the path or git URL of Lanes from this server variable.
SOURCE_VARIABLE = "LANES_SOURCE"

# These lines add extras, in place of EXTRAS, to the path or URL in `$requirement`, unless that already names its own.
# The shell chooses the form, because only the server knows the value of `SOURCE_VARIABLE`. Each form keeps the path or
# URL: Lanes is not on PyPI, so pip must never look up the bare name there, where anybody could have registered it.
_ADD_EXTRAS = (
    "case $requirement in",
    "  *] | nox-lanes\\[*) ;;",
    # Older versions of pip reject `name @ URL` if a git URL has no host.
    '  git+file:///*) requirement="nox-lanes[EXTRAS] @ git+file://localhost${requirement#git+file://}" ;;',
    '  *://*) requirement="nox-lanes[EXTRAS] @ ${requirement#nox-lanes*@}" ;;',
    '  *) requirement="${requirement}[EXTRAS]" ;;',
    "esac",
)


def quote(text: str) -> str:
    r"""Quote the text as one bash word on one line.

    Text with a dollar sign, a backtick, a backslash or an unprintable character is written as `$'\xNN...'`. In plain
    quotes, GitHub would expand a `${{ }}` before bash runs, and ShellCheck would warn about the other characters.
    """
    if text.isprintable() and set(text).isdisjoint("$`\\"):
        return shlex.quote(text)
    escaped = ""
    for byte in os.fsencode(text):
        escaped += chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}"
    return f"$'{escaped}'"


def lanes_command(project_folder: str) -> str:
    """Return the start of a command that runs Lanes for the project from the top of the repository."""
    if project_folder == ".":
        return "lanes"
    return "lanes -C " + quote(f"./{project_folder}")


class StepScripts(Struct, frozen=True):
    """Builds each step's script as a list of lines. Every script starts at the top of the repository.

    A parameter that is called a *word* is put into the script as it is, so it may be a quoted shell variable.
    """

    project: Project
    project_folder: str  # This is relative to the top of the repository.
    work_dir: str  # Lanes and its results go here. It may hold shell variables, such as `$PWD`.

    @property
    def bin_dir(self) -> str:
        """The folder to put on the PATH. It has the program `lanes`, and none of the packages that Lanes uses."""
        return f"{self.work_dir}/bin"

    @property
    def cache_dir(self) -> str:
        """The folder that the server's cache carries from one run of a machine to the next."""
        return f"{self.work_dir}/cache"

    @property
    def download_variables(self) -> dict[str, str]:
        """The variables that make pip and uv keep their downloads in `cache_dir`."""
        return {"PIP_CACHE_DIR": f"{self.cache_dir}/downloads/pip", "UV_CACHE_DIR": f"{self.cache_dir}/downloads/uv"}

    @property
    def _lanes(self) -> str:
        return lanes_command(self.project_folder)

    def uses_cache(self, ci: LaneCi) -> bool:
        """Return whether the machines of a lane with this `ci` key use the server's cache."""
        return self.project.settings.ci.cache if ci.cache is None else ci.cache

    def install(self, python: str, jobs: Sequence[PipelineJob]) -> list[str]:
        """Return the script that installs Lanes into a new virtual environment, with what it needs for these jobs.

        The environment stays off the PATH. Otherwise a project could import Lanes' packages without declaring them.
        """
        lines = [f'{quote(python)} -m venv --clear "{self.work_dir}/venv"']
        requirement = self._source_word()
        if extras := self._extras(jobs):
            lines.append(f"requirement={requirement}")
            lines += [line.replace("EXTRAS", ",".join(extras)) for line in _ADD_EXTRAS]
            requirement = '"$requirement"'
        packages = [
            self._from_top(name) if name.startswith(".") else name for name in self.project.settings.ci.packages
        ]
        if any(cell.definition.tox for job in jobs for cell in job.cells):
            packages.append("tox")
        requirements = " ".join([requirement, *map(quote, dict.fromkeys(packages))])
        programs = "{lanes,uv,uvx}" if any(job.calls_uv for job in jobs) else "lanes"
        return [
            *lines,
            # Compiling every module in advance would take a quarter of the time, and a run imports few of them.
            f'"{self.work_dir}/venv/bin/python" -m pip install --quiet --no-compile {requirements}',
            f'mkdir -p "{self.bin_dir}"',
            f'ln -sf "{self.work_dir}/venv/bin/"{programs} "{self.bin_dir}"',
        ]

    def _extras(self, jobs: Sequence[PipelineJob]) -> list[str]:
        """Return the extras of Lanes that a machine with these jobs installs.

        Only checks of a live MCP server use `mcp`, but the assertion files are not read to find out. Otherwise an edit
        to one of them could make the pipeline out of date.
        """
        settings = self.project.settings
        is_needed = {
            "acp": any(cell.definition.uses_acp for job in jobs for cell in job.cells),
            "coverage": bool(settings.coverage),
            "mcp": any(cell.definition.assertions for job in jobs for cell in job.cells),
            "s3": bool(settings.publish and settings.publish.extra == "s3"),
        }
        return [extra for extra in is_needed if is_needed[extra]]

    def _source_word(self) -> str:
        """Return a bash word that expands to the path or URL of Lanes."""
        source = self.project.settings.ci.install
        if source is None:
            error = "Give ci.install in lanes.yaml, or this variable: the path or git URL of Lanes"
            return f'"${{{SOURCE_VARIABLE}:?{error}}}"'
        return quote(source if ":" in source else self._from_top(source))

    def _from_top(self, path: str) -> str:
        """Return a path from the project's folder as a path from the top of the repository."""
        return path if self.project_folder == "." else posixpath.join(".", self.project_folder, path)

    def provide_pythons(self, version_words: Iterable[str]) -> list[str]:
        """Return the script that finds or installs these Pythons, and links them into `bin_dir`."""
        return [" ".join([f'lanes pipeline pythons --bin "{self.bin_dir}"', *version_words])]

    def restore_state(self) -> list[str]:
        """Return the script that replaces the checkout's results and environments with those in `cache_dir`, if any."""
        return [f'{self._lanes} caches restore "{self.cache_dir}"']

    def save_state(self, steps_had_secrets: bool) -> list[str]:
        """Return the script that fills `cache_dir` with what the next run of the machine may use."""
        command = f'{self._lanes} caches save "{self.cache_dir}" --run "{self.work_dir}/run"'
        return [f"{command} --private" if steps_had_secrets else command]

    def list_unchanged_lanes(self, base_word: str) -> str:
        """Return the command that prints, as a JSON list, the ids of the lanes that their `ci.paths` leave out."""
        return f"{self._lanes} pipeline unchanged --base {base_word}"

    def run(self, machine_word: str, ci: LaneCi, has_sources: bool) -> list[str]:
        """Return the script that runs the jobs of a machine. With `has_sources`, `unpack` must have run before.

        The script uses `exec` because a server that cancels a step signals only the step's shell:
        https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-cancellation
        """
        words = [f"exec {self._lanes} run --machine {machine_word}"]
        if self.project.settings.ci.changed if ci.changed is None else ci.changed:
            words.append("--changed")
        if has_sources:
            words.append(f'--received "{self.work_dir}/parts"')
        return [" ".join([*words, f'--out "{self.work_dir}/run"'])]

    def teardown(self) -> list[str]:
        """Return the script that runs `lanes teardown`, which cleans up after a killed run and writes its reports."""
        return [f'{self._lanes} teardown "{self.work_dir}/run"']

    def pack(self, name: str) -> list[str]:
        """Return the script that packs the run folder into `<name>.tgz`, without job folders that may hold a secret.

        The folder is uploaded as an archive because artifact stores refuse some file names, drop hidden files and
        file modes, and follow links: https://github.com/actions/upload-artifact#limitations
        """
        run_folder = f"{self.work_dir}/run"
        return [
            f'mkdir -p "{run_folder}"',
            "withheld=()",
            f'for mark in "{run_folder}/jobs/"*/{UNSAFE}; do',
            '  [ ! -e "$mark" ] || withheld+=("--exclude=./jobs/$(basename "$(dirname "$mark")")")',
            "done",
            f'COPYFILE_DISABLE=1 tar -czf "{self.work_dir}/{name}.tgz" "${{withheld[@]}}" -C "{run_folder}" .',
        ]

    def unpack(self, pattern: str) -> list[str]:
        """Return the script that unpacks each downloaded archive that matches the glob into a folder of its own.

        A missing archive is no error here, because Lanes then reports which machine's result is missing.
        """
        return [
            "shopt -s nullglob",
            f'mkdir -p "{self.work_dir}/parts"',
            f'for archive in "{self.work_dir}/downloads/"{pattern}; do',
            f'  part="{self.work_dir}/parts/$(basename "$archive" .tgz)"',
            '  mkdir "$part"',
            '  tar -xzf "$archive" -C "$part"',
            "done",
            f'rm -rf "{self.work_dir}/downloads"',
        ]

    def merge(self, trigger_word: str, *flags: str) -> list[str]:
        """Return the script that runs `lanes merge` on the unpacked run folders. The trigger is as in `github:push`.

        The merge takes the machines that it expects from the config of the checkout, and not from the pipeline.
        """
        command = f'exec {self._lanes} merge "{self.work_dir}/parts" --out "{self.work_dir}/run" --finish'
        return [" ".join([command, "--trigger", trigger_word, *flags])]

    def export_artifacts(self, job_names: Iterable[str], subfolder: str) -> list[str]:
        """Return the script that copies the artifacts of these jobs from the merged run into the work folder."""
        command = f'lanes pipeline artifacts --run "{self.work_dir}/run" --out "{self.work_dir}/{subfolder}" --'
        return [" ".join([command, *map(quote, job_names)])]

    def check_up_to_date(self, server: str, *flags: str) -> list[str]:
        """Return the script that fails if the generated files no longer match the config."""
        return [" ".join([f"{self._lanes} ci {server} --check", *flags])]
