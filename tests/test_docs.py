import re
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest
import yaml

from lanes.cli.parser import COMMANDS, command_parser
from lanes.config.convert import keys_of
from lanes.config.load import load
from lanes.config.model.job import Job
from lanes.plan.catalog import Catalog
from lanes.trajectory.assertion_files import load_files
from tests.support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md")), *REPOSITORY.glob("examples/*/README.md")]


def blocks(*languages):
    pattern = re.compile(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [
        pytest.param(text, id=f"{page.relative_to(REPOSITORY)}-{number}")
        for page in PAGES
        for number, text in enumerate(pattern.findall(page.read_text()))
    ]


def parse_commands(text):
    for line in re.findall(r"(?:^|\$ |&& |\| |run: |exec )lanes (?:-C \S+ )?([^&>\n]+)", text, re.MULTILINE):
        command, *arguments = shlex.split(line.partition(" -- ")[0], comments=True)
        command_parser(command).parse_intermixed_args(arguments)


# The config that names plugins loads only once they are installed, which tests/plugins/test_manual.py does.
CONFIG_BLOCKS = [block for block in blocks("yaml", "python") if "with acme-lanes installed" not in block.values[0]]


@pytest.mark.parametrize("text", CONFIG_BLOCKS)
def test_each_config_example_loads(project, text):
    """One that is no config must be of a kind named here, so that none goes unchecked."""
    name = text.splitlines()[0].removeprefix("# ")
    if name in ("lanes.yaml", "noxfile.py"):
        project.write(name, text)
        if sessions := set(re.findall(r"\bnox: ([\w-]+)", text)):
            lines = [f"nox.session(name={session!r})(lambda session: None)" for session in sessions]
            project.write("noxfile.py", "\n".join(["import nox", *lines]))
        assert Catalog(load(project.root), {}, {}).project.jobs
    elif name.endswith(".yaml"):
        project.write(name, text)
        assert [file.problem for file in load_files([name], project.root)] == [""]
    elif re.search(r"^from lanes(\.api import| import api)", text, re.MULTILINE):
        exec(text, {})  # a plugin
    elif "lanes.tasks" in text:
        project.write("tasks.py", text)
        listing = subprocess.check_output([sys.executable, "-m", "invoke", "--list"], cwd=project.root, text=True)
        assert {"sweep", *re.findall(r"def (\w+)", text)} <= set(listing.split())
    else:
        assert all(job["steps"] for job in yaml.safe_load(text)["jobs"].values())  # a GitHub workflow
        parse_commands(text)


@pytest.mark.parametrize("text", [*blocks("sh", "console"), *COMMANDS])
def test_each_command_line_parses(text):
    parse_commands(textwrap.dedent(command_parser(text).epilog.partition("\n")[2]) if text in COMMANDS else text)


# examples/plugin loads only once it is installed, which tests/plugins/test_example_plugin.py does.
EXAMPLES = sorted(folder for folder in REPOSITORY.glob("examples/*/") if folder.name != "plugin")


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_each_example_project_loads(folder):
    assert Catalog(load(folder), {}, {}).project.root == folder


def test_the_projects_own_assertion_files_load():
    assert {file.problem for file in load_files(["trajectories"], REPOSITORY)} == {""}


def test_the_trajectory_example_passes_and_then_shows_a_regression(project):
    shutil.copytree(REPOSITORY / "examples/trajectory", project.root, dirs_exist_ok=True, ignore=lambda *_: [".lanes"])
    project.run(expect=0)
    skill = project / "skills/notes/SKILL.md"
    skill.write_text(skill.read_text().replace("read a note first", "be quick"))
    [change] = project.run("evals", "--baseline", ".lanes/latest", expect=1).result["baseline"]["jobs"]
    assert (change["id"], change["verdict"]) == ("evals/simulated", "worse")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_each_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_each_anchor_leads_to_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page for page in REPOSITORY.glob("docs/**/*.md") if str(page.relative_to(REPOSITORY)) not in readme] == []


def test_the_reference_has_every_job_key():
    reference = (REPOSITORY / "docs/reference/config.md").read_text()
    assert [key for key in keys_of(Job) if f"`{key}`" not in reference] == []
