import os
import random

import pytest

from lanes.cache.cache_key import Key, Uncacheable
from lanes.cache.pass_store import MAX_PASSES_PER_JOB, EntryName, Pass, PassStore
from lanes.results import JobResult

PASSED = JobResult(id="main/a", lane="main", name="a", outcome="passed")


def key(number):
    return Key({"files": {"a.txt": str(number)}}, f"digest{number}")


def save(store, job, number, folder):
    store.save(job, key(number), Pass(EntryName(key(number).digest), "run", PASSED), folder)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "job/artifacts").mkdir(parents=True)
    (tmp_path / "job/artifacts/wheel").write_bytes(b"w" * 1000)
    (tmp_path / "job/junit.xml").write_bytes(b"<testsuites/>")
    return tmp_path / "job"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def restored(store, job, number, target):
    target.mkdir(exist_ok=True)
    return store.restore(job, EntryName(key(number).digest), target, target / "staging", check=lambda found: None)


def test_any_damage_restores_everything_rightly_or_nothing(tmp_path, folder):
    store, chance, refused = PassStore(tmp_path / "store"), random.Random(3), 0
    save(store, "a", 1, folder)
    [entry] = (tmp_path / "store").rglob("*.zip")
    sound = entry.read_bytes()
    for attempt in range(300):
        at = chance.randrange(len(sound))
        entry.write_bytes(sound[:at] + chance.randbytes(1) + (sound[at + 1 :] if attempt % 5 else b""))
        target = tmp_path / str(attempt)
        try:
            found = restored(store, "a", 1, target)
        except Uncacheable:
            refused += 1
            assert list(target.iterdir()) == []
        else:
            assert (found.result, contents(target)) == (PASSED, contents(folder))
    assert refused > 150


def test_an_entry_under_another_key_is_refused(tmp_path, folder):
    store = PassStore(tmp_path / "store")
    save(store, "a", 1, folder)
    (tmp_path / "store/a/digest1.zip").rename(tmp_path / "store/a/digest2.zip")
    with pytest.raises(Uncacheable):
        restored(store, "a", 2, tmp_path / "target")


def test_the_size_is_bounded_and_what_is_used_stays(tmp_path, folder):
    store = PassStore(tmp_path / "store", max_bytes=10_000)
    for number in range(20):
        save(store, f"job{number}", number, folder)
        os.utime(tmp_path / f"store/job{number}/digest{number}.zip", (number, number))
        assert restored(store, "job0", 0, tmp_path / "target")
        assert sum(map(len, contents(tmp_path / "store").values())) <= 10_000
    assert restored(store, "job19", 19, tmp_path / "target")
    assert restored(store, "job1", 1, tmp_path / "target") is None


def test_one_job_cannot_crowd_out_the_others(tmp_path, folder):
    store = PassStore(tmp_path / "store")
    for number in range(MAX_PASSES_PER_JOB + 5):
        save(store, "a", number, folder)
    assert len(contents(tmp_path / "store")) == MAX_PASSES_PER_JOB
    with pytest.raises(Uncacheable, match="more than 500 bytes"):
        save(PassStore(tmp_path / "store", max_bytes=1000), "b", 0, folder)
