import random

from lanes.report.log_tail import MAX_BYTES_AFTER_SKIP, MAX_LINE_LENGTH, LogFollower, read_last_lines


def test_reading_the_end_gives_the_last_whole_lines(tmp_path):
    log = tmp_path / "log"
    log.write_text("".join(f"line {number}\n" for number in range(100_000)) + "\n\n")
    assert read_last_lines(log, 2) == ["line 99998", "line 99999"]
    assert read_last_lines(log, 50, max_bytes=30) == ["line 99998", "line 99999"]


def test_a_missing_log_is_empty(tmp_path):
    assert read_last_lines(tmp_path / "log", 5) == LogFollower(tmp_path / "log").read_new_lines(final=True) == []


def test_each_line_is_handed_out_once_however_it_arrives(tmp_path):
    chance = random.Random(2)
    lines = [f"é日 {number}" * (number % 4) for number in range(202)]
    data = "\n".join(lines).encode()
    follower, seen = LogFollower(tmp_path / "log"), []
    with (tmp_path / "log").open("wb", buffering=0) as log:
        while data:
            data = data[log.write(data[: chance.randint(1, 20)]) :]
            seen += follower.read_new_lines()
    assert follower.partial_line == lines[-1]
    assert seen + follower.read_new_lines(final=True) == lines


def test_a_flood_is_skipped_and_said_to_be(tmp_path):
    (tmp_path / "log").write_text("x\n" * 1000 + "end\n")
    gap, *rest = LogFollower(tmp_path / "log", max_bytes=6).read_new_lines()
    assert gap.startswith("[1,998 bytes came too fast to show")
    assert rest == ["x", "end"]


def test_a_line_that_never_ends_is_not_held_for_ever(tmp_path):
    (tmp_path / "log").write_text("x" * (MAX_LINE_LENGTH + 1))
    assert LogFollower(tmp_path / "log").read_new_lines() == ["x" * (MAX_LINE_LENGTH + 1)]


def test_only_a_flood_that_goes_on_is_cut_to_its_newest_bytes(tmp_path):
    log = tmp_path / "log"
    log.write_text("x\n" * 2 * MAX_BYTES_AFTER_SKIP)
    assert LogFollower(log, max_bytes=4 * MAX_BYTES_AFTER_SKIP).read_new_lines().count("x") == 2 * MAX_BYTES_AFTER_SKIP
    assert LogFollower(log, max_bytes=2 * MAX_BYTES_AFTER_SKIP).read_new_lines().count("x") == MAX_BYTES_AFTER_SKIP // 2
    assert (
        LogFollower(log, max_bytes=2 * MAX_BYTES_AFTER_SKIP).read_new_lines(final=True).count("x")
        == MAX_BYTES_AFTER_SKIP
    )
