"""Which runs a merge may leave out, because a retry or an earlier merge stands for them."""

import pytest


@pytest.fixture
def project(project):
    """A committed project whose one job fails where $BREAK is set."""
    project.jobs("""unit: {run: 'test -z "$BREAK"'}""")
    project.commit()
    return project


def merge(project, *folders, expect, out="../merged"):
    return project.lanes("merge", *folders, "--out", out, expect=expect)


def test_a_pass_on_the_same_commit_and_config_replaces_a_failure(project):
    project.run("--out", "../failed", env={"BREAK": "1"}, expect=1)
    project.run("--out", "../passed", expect=0)
    assert merge(project, "../failed", "../passed", expect=0).outcomes == {"main/unit": "passed"}


def test_a_pass_on_another_commit_does_not_replace_a_failure(project):
    project.run("--out", "../failed", env={"BREAK": "1"}, expect=1)
    project.commit()
    project.run("--out", "../passed", expect=0)
    merged = merge(project, "../failed", "../passed", expect=1)
    assert "different commits" in merged.output
    assert merged.outcomes == {"main/unit": "failed"}


def test_a_pass_with_another_config_does_not_replace_a_failure(new_project):
    project = new_project("outside-git")  # so that the config is the only difference between the runs
    project.jobs("unit: {run: 'false'}")
    project.run("--out", "../failed", expect=1)
    project.jobs("unit: {run: 'true'}")
    project.run("--out", "../passed", expect=0)
    merged = merge(project, "../failed", "../passed", expect=1)
    assert "different configs" in merged.output
    assert merged.outcomes == {"main/unit": "failed"}


@pytest.mark.parametrize(
    ("first", "retry"),
    [("committed", "fixed"), ("broken", "fixed"), ("broken", "committed")],
    ids=["a change is made", "a change is altered", "a change is undone"],
)
def test_a_pass_with_other_uncommitted_changes_does_not_replace_a_failure(project, first, retry):
    project.write("source", "committed")
    project.jobs(f"unit: {{run: 'grep {retry} source'}}")
    project.commit()
    project.write("source", first)
    project.run("--out", "../failed", expect=1)
    project.write("source", retry)
    project.run("--out", "../passed", expect=0)
    merged = merge(project, "../failed", "../passed", expect=1)
    assert "different uncommitted changes to source" in merged.output
    assert merged.outcomes == {"main/unit": "failed"}


def test_a_pass_with_the_same_uncommitted_changes_replaces_a_failure(project):
    project.write("source", "committed")
    project.commit()
    project.write("source", "changed")
    project.run("--out", "../failed", env={"BREAK": "1"}, expect=1)
    project.run("--out", "../passed", expect=0)
    assert merge(project, "../failed", "../passed", expect=0).outcomes == {"main/unit": "passed"}


def test_an_earlier_merge_counts_while_only_some_of_its_runs_are_given_again(project):
    project.write("lanes.yaml", "lanes: {main: {jobs: {unit: {run: 'true'}}}, compat: {jobs: {old: {run: 'false'}}}}")
    project.run("main", "--out", "../main", expect=0)
    project.run("compat", "--out", "../compat", expect=1)
    merge(project, "../main", "../compat", out="../earlier", expect=1)
    merged = merge(project, "../earlier", "../main", "--lane=main", expect=1)
    assert merged.outcomes == {"main/unit": "passed", "compat/old": "failed"}


def test_an_earlier_merge_still_knows_which_lanes_it_lacks(project):
    project.write("lanes.yaml", "lanes: {main: {jobs: {unit: {run: 'true'}}}, compat: {jobs: {old: {run: 'true'}}}}")
    project.run("main", "--out", "../main", expect=0)
    merge(project, "../main", "--lane=main", out="../earlier", expect=0)
    assert "Lane compat is missing" in merge(project, "../earlier", expect=1).output


def test_an_earlier_merge_still_knows_its_commit_and_its_uncommitted_changes(project):
    project.write("lanes.yaml", "lanes: {main: {jobs: {unit: {run: 'true'}}}, compat: {jobs: {old: {run: 'true'}}}}")
    project.write("version", "1")
    project.commit()
    project.write("version", "2")
    project.run("main", "--out", "../main", expect=0)
    merge(project, "../main", "--lane=main", out="../earlier", expect=0)
    project.run("compat", "--out", "../same-files", expect=0)
    merge(project, "../earlier", "../same-files", expect=0)

    project.git("checkout", "version")
    project.run("compat", "--out", "../other-files", expect=0)
    assert "uncommitted changes to version" in merge(project, "../earlier", "../other-files", expect=1).output
