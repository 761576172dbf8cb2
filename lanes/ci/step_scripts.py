"""Builds the bash scripts for the steps of a generated pipeline. They are the same on every CI server."""

import os
import posixpath
import shlex
from collections.abc import Iterable

from msgspec import Struct

from lanes.ci.pipeline import PipelineLane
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
    """Builds each step's script as a list of lines. Every script starts at the top of the repository."""

    work_dir: str  # Lanes and its results go here. It may hold shell variables, such as `$PWD`.
    project_folder: str  # This is relative to the top of the repository.
    install_source: str | None  # This is `ci.install`, the path or git URL to install Lanes from.
    with_coverage: bool = False  # The config has the `coverage` key, so every machine needs that extra.

    def install(self, python: str, with_mcp: bool) -> list[str]:
        """Return the script that installs Lanes into a new virtual environment in the work folder."""
        lines = [f'{quote(python)} -m venv --clear "{self.work_dir}/venv"']
        requirement = self._source_word()
        extras = [extra for extra, is_needed in (("coverage", self.with_coverage), ("mcp", with_mcp)) if is_needed]
        if extras:
            lines.append(f"requirement={requirement}")
            lines += [line.replace("EXTRAS", ",".join(extras)) for line in _ADD_EXTRAS]
            requirement = '"$requirement"'
        lines.append(f'"{self.work_dir}/venv/bin/python" -m pip install --quiet {requirement}')
        return lines

    def _source_word(self) -> str:
        """Return a bash word that expands to the path or URL of Lanes."""
        if self.install_source is None:
            error = "Give ci.install in lanes.yaml, or this variable: the path or git URL of Lanes"
            return f'"${{{SOURCE_VARIABLE}:?{error}}}"'
        if ":" in self.install_source or self.project_folder == ".":
            return quote(self.install_source)
        return quote(posixpath.join(".", self.project_folder, self.install_source))

    def run(self, lane: PipelineLane, shard: str) -> list[str]:
        """Return the script that runs a lane. `shard` is the shard's number, or a shell variable that holds it.

        The script uses `exec` because a server that cancels a step signals only the step's shell:
        https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-cancellation
        """
        command = f"exec {lanes_command(self.project_folder)} run {quote(lane.name)}"
        if lane.shards > 1:
            command += f' --shard "{shard}/{lane.shards}"'
        return [f'{command} --for-merge --out "{self.work_dir}/run"']

    def teardown(self) -> list[str]:
        """Return the script that runs `lanes teardown`, which cleans up after a killed run and writes its reports."""
        return [f'{lanes_command(self.project_folder)} teardown "{self.work_dir}/run"']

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

        A missing archive is no error here, because the merge then reports which lane or shard is missing.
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

    def merge(self, lanes: Iterable[PipelineLane], *flags: str) -> list[str]:
        """Return the script that runs `lanes merge` on the unpacked run folders.

        The merge fails unless each of `lanes` has a result from each of its operating systems.
        """
        program = lanes_command(self.project_folder)
        command = f'exec {program} merge "{self.work_dir}/parts" --out "{self.work_dir}/run" --finish'
        lines = [" ".join([command, *flags])]
        for lane in lanes:
            for system in lane.systems:
                lines[-1] += " \\"
                lines.append("  --expect=" + quote(f"{lane.name}:{system}"))
        return lines

    def check_up_to_date(self, vendor: str) -> list[str]:
        """Return the script that fails if the generated files no longer match the config.

        Without this check, an outdated pipeline would pass without running the lanes and systems that it lacks.
        """
        return [f"{lanes_command(self.project_folder)} ci {vendor} --check"]
