import json

import pytest

from lanes.pipeline.path_filters import matching_files

FILES = ["a.py", "src/b.py", "src/deep/c.txt", "docs/d.md", "docs2/e.md", "v1/new\nline.py"]


@pytest.mark.parametrize(
    ("patterns", "selected"),
    [
        (["*.py"], ["a.py"]),
        (["**.py"], ["a.py", "src/b.py", "v1/new\nline.py"]),
        (["**/*.py"], ["a.py", "src/b.py", "v1/new\nline.py"]),
        (["docs"], ["docs/d.md"]),
        (["./docs/"], ["docs/d.md"]),
        (["v[0-9]/**"], ["v1/new\nline.py"]),
        (["src/**", "!**.txt"], ["src/b.py"]),
        (["src/**", "!src/**", "src/deep"], ["src/deep/c.txt"]),
        (["!**.md", "!**.py"], ["src/deep/c.txt"]),
    ],
)
def test_patterns_select_files_as_those_of_a_workflow_do(patterns, selected):
    assert matching_files(patterns, FILES) == selected


CONFIG = """
    coverage: true
    lanes:
      docs: {ci: {paths: docs}, jobs: {a: {run: date}}}
      api: {ci: {paths: api}, jobs: {a: {run: pytest --cov}}}
      web: {ci: {paths: web}, jobs: {a: {run: pytest --cov}}}
"""


@pytest.fixture
def branch(project):
    project.write("lanes.yaml", CONFIG)
    for name in ("docs/a.md", "api/a.py", "web/a.py"):
        project.write(name, f"# {name}\n")
    project.commit()
    project.git("checkout", "-qb", "branch")
    return project


def unchanged(project, base="main"):
    project.commit()
    return json.loads(project.lanes("pipeline", "unchanged", f"--base={base}", expect=0).stdout)


def test_a_file_that_is_moved_out_of_a_lanes_paths_starts_the_lane(branch):
    assert unchanged(branch) == ["docs", "api", "web"]
    branch.git("mv", "docs/a.md", "a.md")
    assert unchanged(branch) == ["api", "web"]


def test_the_lanes_that_measure_one_coverage_total_run_together(branch):
    branch.write("api/a.py", "changed = True\n")
    assert unchanged(branch) == ["docs"]


def test_a_change_to_the_config_starts_every_lane(branch):
    branch.write("lanes.yaml", f"{CONFIG}    # A comment\n")
    assert unchanged(branch) == []


@pytest.mark.parametrize("base", ["", "no-such-branch", "HEAD", "--all"])
def test_every_lane_runs_without_an_earlier_commit_to_compare_with(branch, base):
    assert unchanged(branch, base) == []


def test_a_pattern_that_matches_no_file_is_refused(branch):
    branch.write("lanes.yaml", CONFIG.replace("paths: docs", "paths: doc"))
    assert "'doc' in 'ci.paths', which matches no file" in branch.lanes("ci", "github", expect=2).stderr


def test_patterns_that_leave_no_file_are_refused(branch):
    branch.write("lanes.yaml", CONFIG.replace("paths: docs", "paths: [docs, '!docs']"))
    assert "exclude every file" in branch.lanes("ci", "github", expect=2).stderr


def test_a_change_to_toxs_config_starts_every_lane(project):
    project.write("lanes.yaml", "lanes: {main: {ci: {paths: src}, jobs: {unit: {tox: unit}}}}")
    project.write("tox.ini", "[tox]\nenv_list = unit\n")
    project.commit()
    project.git("checkout", "-qb", "branch")
    assert unchanged(project) == ["main"]
    project.write("tox.ini", "[tox]\nenv_list = unit\n[testenv]\ncommands = false\n")
    assert unchanged(project) == []
