import re

import pytest

from lanes.config.convert import keys_of
from lanes.config.load import load
from lanes.config.model.job import Job
from lanes.plan.catalog import Catalog
from tests.support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md")), *REPOSITORY.glob("examples/*/README.md")]
EXAMPLES = [
    pytest.param(name, text, id=f"{page.relative_to(REPOSITORY)}-{number}")
    for page in PAGES
    for number, (name, text) in enumerate(
        re.findall(r"^```\w+\n# (lanes\.yaml|noxfile\.py)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
]


@pytest.mark.parametrize(("name", "text"), EXAMPLES)
def test_each_config_example_loads(project, name, text):
    project.write(name, text)
    if sessions := set(re.findall(r"\bnox: ([\w-]+)", text)):
        lines = [f"nox.session(name={session!r})(lambda session: None)" for session in sessions]
        project.write("noxfile.py", "\n".join(["import nox", *lines]))
    assert Catalog(load(project.root), {}, {}).project.jobs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_each_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page for page in REPOSITORY.glob("docs/**/*.md") if str(page.relative_to(REPOSITORY)) not in readme] == []


def test_the_reference_has_every_job_key():
    reference = (REPOSITORY / "docs/reference/config.md").read_text()
    assert [key for key in keys_of(Job) if f"`{key}`" not in reference] == []
