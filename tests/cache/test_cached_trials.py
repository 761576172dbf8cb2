"""The result cache for jobs with `repeat`, run for real."""

import json
import signal
import zipfile

import pytest

from lanes.cache.pass_store import MAX_PASSES_PER_JOB
from lanes.system import OS
from tests.secrets.leaks import SECRET, leaking_files
from tests.support import wait_until

JOB = "main/eval"


@pytest.fixture
def trials(project, tmp_path_factory):
    """Return a function that defines the job, and returns a folder with `ran`, which has a line for each trial.

    A file named `fail-N`, `hang-N` or `flake-N` in that folder affects trial N. No key covers them, as if by chance.
    """
    chance = tmp_path_factory.mktemp("chance")
    project.write(
        "trial.sh",
        f"""
        chance={chance}
        echo $LANES_TRIAL >> $chance/ran
        echo "trial $LANES_TRIAL of $LANES_RUN_ID has $(cat skill.md)" | tee out.txt
        [ ! -e $chance/hang-$LANES_TRIAL ] || sleep 60
        [ ! -e $chance/flake-$LANES_TRIAL -o $LANES_ATTEMPT = 2 ] && [ ! -e $chance/fail-$LANES_TRIAL ]
        """,
    )
    project.write("skill.md", "old")
    project.write(".gitignore", "out.txt\npublished\n")

    def define(others="", top="", **keys):
        job = {"run": "sh trial.sh", "repeat": 3, "workspace": "copy", "artifacts": "out.txt"} | keys
        job |= {"inputs": ["trial.sh", "skill.md"], "trust_inputs": True}
        project.jobs(f"eval: {json.dumps(job)}\n{others}", top=top)
        return chance

    define()
    project.commit()
    return define


def run_and_count(project, chance, *args, expect=0):
    """Return the job's result, and how many trials have really run."""
    (chance / "ran").write_text("")
    job = project.run(*args, expect=expect).job(JOB)
    return job, len((chance / "ran").read_text().split())


def stored_passes(project):
    return list((project / ".lanes/verdicts").glob("main-eval/*.zip"))


def test_a_hit_has_all_trials_of_one_run_and_hands_on_their_artifacts(project, trials):
    count = MAX_PASSES_PER_JOB + 1
    user = "user: {needs: eval, cache: true, workspace: sandbox, run: 'cat $LANES_NEEDS/*/out.txt'}"
    chance = trials(user, top="publish: published", repeat=count, pass_rate=0.9)
    (chance / "fail-2").touch()
    first = project.run("-j", "4", expect=0)
    assert first.job(JOB)["notes"] == ["cache miss: no earlier pass"]
    second = project.run("-j", "4", expect=0)
    assert len((chance / "ran").read_text().split()) == count
    assert second.outcomes == {JOB: "cached", "main/user": "cached"}
    job = second.job(JOB)
    assert job["notes"] == []
    assert job["reason"].startswith(f"passed in run {first.result['id']}; trials passed: 16/17")
    assert job["trial_results"] == first.job(JOB)["trial_results"]
    for trial in job["trial_results"]:
        log = (second.folder / trial["dir"] / "output.log").read_text()
        assert f"trial {trial['number']} of {first.result['id']}" in log
    assert second.log(JOB) == first.log(JOB)
    [published] = (project / "published" / second.result["id"]).rglob("main-eval.zip")
    assert any(name.endswith("trials/2/output.log") for name in zipfile.ZipFile(published).namelist())

    trials(user.replace("cache: true, ", ""), repeat=count, pass_rate=0.9)
    third = project.run("--baseline", first.result["id"], expect=0)
    assert third.outcomes == {JOB: "cached", "main/user": "passed"}
    assert f"trial {count} of {first.result['id']}" in third.log("main/user")
    assert third.result["baseline"]["jobs"][0]["lines"] == ["pass rate: 16/17 (94%) -> 16/17 (94%), the same"]


def test_any_change_runs_all_trials_and_so_do_the_flags(project, trials):
    chance = trials()
    project.run(expect=0)
    project.write("skill.md", "new")
    job, ran = run_and_count(project, chance)
    assert (ran, job["notes"]) == (3, ["cache miss: skill.md changed"])
    trials(repeat=2)
    job, ran = run_and_count(project, chance)
    assert (ran, job["notes"]) == (2, ["cache miss: the job's 'repeat' changed"])
    for flags in (["--repeat", "2"], ["--force"], ["--no-cache"]):
        assert run_and_count(project, chance, *flags)[1] == 2
    assert run_and_count(project, chance)[1] == 0


@pytest.mark.parametrize(
    ("mishap", "keys", "outcome"),
    [
        ("fail-3", {}, "failed"),
        ("flake-1", {"retries": 1}, "flaky"),
        ("hang-2", {"pass_rate": 0.5, "timeout": "2s"}, "passed"),
    ],
)
def test_trials_that_are_not_stored_remove_the_earlier_pass(project, trials, mishap, keys, outcome):
    chance = trials(**keys)
    project.run(expect=0)
    (chance / mishap).touch()
    job, _ = run_and_count(project, chance, "--force", expect=int(outcome == "failed"))
    assert job["outcome"] == outcome
    assert stored_passes(project) == []
    if outcome == "passed":
        assert job["notes"] == ["not cached: trial 2 is inconclusive, and only completed trials are stored"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_its_trials_and_stores_nothing(project, trials, number):
    chance = trials(workspace="checkout")
    project.run(expect=0)
    (chance / "hang-3").touch()
    command = project.start("run", "--force")
    wait_until(lambda: len((chance / "ran").read_text().split()) == 6)
    command.signal(number)
    command.wait()
    command.wait_for_guardian()
    assert command.job(JOB)["outcome"] == "cancelled"
    assert command.job(JOB)["trials"] == {"total": 3, "passed": 2, "inconclusive": 1}
    assert stored_passes(project) == []


@pytest.mark.parametrize("file", ["skill.md", "../outside.txt"])
def test_an_input_that_changes_between_two_trials_is_noticed(project, file):
    """`edit` takes the lock between two trials. It is the longer job to begin with, but has to wait for `gate`."""
    project.write("skill.md", "old")
    project.write(file, "old")
    project.jobs(
        f"""
        gate: {{workspace: sandbox, run: 'until [ -e {project.root.parent}/started ]; do sleep 0.02; done'}}
        edit: {{needs: gate, locks: file, run: 'echo new > {file}'}}
        last: {{needs: edit, workspace: sandbox, run: 'true'}}
        eval: {{repeat: 2, cache: true, locks: file, run: 'cat {file}; echo >> ../started; sleep 1'}}
        """
    )
    project.commit()
    run = project.run("-j", "2", expect=0)
    assert "old" in run.log(JOB)
    assert "new" in run.log(JOB)
    assert any("between two of its trials" in note and file.lstrip(".") in note for note in run.job(JOB)["notes"])
    assert stored_passes(project) == []


def test_the_key_covers_what_any_trial_has_read_and_nothing_else(project):
    for name in ("1", "2", "unread"):
        project.write(f"data/{name}", name)
    project.write("trial.sh", "cat data/$LANES_TRIAL")
    project.jobs("eval: {repeat: 2, cache: true, run: sh trial.sh}")
    project.commit()
    project.run(expect=0)
    project.write("data/unread", "new")
    assert project.run(expect=0).outcomes[JOB] == "cached"
    project.write("data/1", "new")
    assert project.run(expect=0).job(JOB)["notes"] == ["cache miss: data/1 changed"]


def test_an_unobserved_key_covers_the_ignored_file_that_any_trial_names(project):
    project.write(".gitignore", "data\n")
    project.write("data/2", "old")
    project.jobs("eval: {repeat: 3, cache: true, run: 'cat data/$LANES_TRIAL || true'}")
    project.commit()
    env = {"LANES_NO_OBSERVER": "1"}
    project.run(env=env, expect=0)
    assert project.run(env=env, expect=0).outcomes[JOB] == "cached"
    project.write("data/2", "new")
    assert project.run(env=env, expect=0).job(JOB)["notes"] == ["cache miss: data/2 changed"]


def test_no_secret_is_stored_or_restored(project, trials):
    project.write("skill.md", SECRET)
    trials(artifacts=[])
    project.run(expect=0)
    trials("other: {secrets: TOKEN, run: 'true'}", artifacts=[])
    project.git("rm", "--cached", "skill.md")
    project.write(".gitignore", "skill.md\n")
    project.git("commit", "-qm", "Ignore the skill")
    run = project.run(env={"TOKEN": SECRET}, expect=0)
    assert run.outcomes[JOB] == "cached"
    assert leaking_files(run.folder) == []

    trials(secrets="TOKEN", run="echo $TOKEN > out.txt")
    notes = project.run(env={"TOKEN": SECRET}, expect=0).job(JOB)["notes"]
    assert "not cached: a secret was masked in out.txt" in notes
    assert len(stored_passes(project)) == 1


@pytest.mark.parametrize("flags", [("--shard", "1/2"), ("--machine", f"main-{OS}-1of2")])
def test_a_shard_does_not_store_its_part_of_the_trials(project, flags):
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): pass")
    job = "{run: pytest -q, suite: pytest, repeat: 2, cache: true}"
    project.write("lanes.yaml", f"lanes: {{main: {{shards: 2, jobs: {{eval: {job}}}}}}}")
    project.commit()
    assert "not cached: its trials are divided among shards" in project.run(*flags, expect=0).job(JOB)["notes"]
    assert stored_passes(project) == []
