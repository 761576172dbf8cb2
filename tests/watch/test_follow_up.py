"""Which changes during a run start another, with real files and without processes for the runs."""

import random
from itertools import count

import pytest

from lanes.watch.follow_up import MAX_FOLLOW_UPS, MAX_REPEATS_IF_EDITED, FollowUps
from lanes.watch.watched_files import WatchedFiles


@pytest.fixture
def follow_ups(project):
    return FollowUps(project.root)


@pytest.fixture
def run(project, follow_ups):
    """Writes the files as if during a run, and returns those that start another."""
    files = WatchedFiles(project.root, project.root, ())
    project.git("init", "-q")

    def run(contents):
        before = files.snapshot()
        for name, content in contents.items():
            project.write(name, content)
        after = files.snapshot()
        return follow_ups.judge(after.changed_since(before), before, after).saved

    return run


@pytest.mark.parametrize("seed", range(4))
def test_whatever_jobs_write_the_runs_come_to_an_end(run, seed):
    chance = random.Random(seed)
    patterns = chance.sample(["a.py", "b.txt", "{0}.xml", "log.{0}", "{0}/c.py", "x.{1}", "{2}/d.txt"], 3)
    for number in count():
        values = (number, "".join(chance.choices("abcdef", k=4)), "/".join("e" * (number + 1)))
        if not run({pattern.format(*values): str(number) for pattern in chance.sample(patterns, 2)}):
            break
        assert number < MAX_FOLLOW_UPS


def test_a_save_counts_beside_a_file_that_every_run_writes(run):
    for number in range(5):
        run({"stamp.txt": str(number)})

    assert run({"stamp.txt": "last", "notes.txt": "saved"}) == {"notes.txt"}


def test_an_edit_counts_in_a_file_that_every_run_rewrites_unchanged(run):
    for _ in range(MAX_REPEATS_IF_EDITED + 2):
        run({"module.py": "formatted"})

    assert run({"module.py": "edited"}) == {"module.py"}


def test_an_edit_that_is_undone_during_the_run_counts(run):
    run({"module.py": "x = 1"})
    run({})

    assert run({"module.py": "x = 1"}) == {"module.py"}


def test_a_data_file_that_the_user_edits_may_change_in_many_runs_in_a_row(run, follow_ups):
    follow_ups.note_saves(["data.json"])

    assert all(run({"data.json": str(number)}) for number in range(MAX_REPEATS_IF_EDITED))


def test_a_tracked_file_of_any_language_may_change_in_many_runs_in_a_row(run, project):
    project.write("main.go", "")
    project.commit()

    assert all(run({"main.go": str(number)}) for number in range(MAX_REPEATS_IF_EDITED))
