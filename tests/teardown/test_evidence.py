import os

from lanes.teardown.evidence import written_since


def test_a_file_copied_in_just_before_the_start_is_not_the_jobs(tmp_path):
    for name in ("copied", "written"):
        (tmp_path / name).touch()
    os.utime(tmp_path / "copied", (1000, 1000))
    copied, written = ((tmp_path / name).stat().st_ctime for name in ("copied", "written"))
    assert "copied" not in written_since(tmp_path, ("*",), copied + 0.001)
    assert "written" in written_since(tmp_path, ("*",), written + 0.001)
    assert written_since(tmp_path, ("*",), written - 1).keys() == {"copied", "written"}
    assert written_since(tmp_path, ("*",), copied + 1) == {}
