import pytest
from msgspec.structs import replace

from lanes.junit.reader import read_cases
from lanes.junit.writer import write_cases
from lanes.results import Case, Counts
from tests.junit.samples import TEXTS, seen_by_junitparser


def test_cases_come_back_as_they_were_written(tmp_path):
    written = [
        Case(
            classname=text,
            name=text,
            id=text,
            file=text,
            line=7,
            seconds=0.25,
            output=text,
            message=text,
            details=text,
            status=status,
            flaky=status == "passed",
        )
        for text in [*TEXTS, "a\r\nb"]
        for status in ("passed", "failed", "error", "skipped")
    ]
    summary = write_cases(iter(written), tmp_path / "junit.xml", job="main/<unit>", label="3.12")
    labelled = [replace(case, name=f"{case.name} [3.12]") for case in written]
    assert list(read_cases(tmp_path / "junit.xml")) == labelled
    assert summary.counts == Counts(total=44, passed=11, failed=11, errors=11, skipped=11, flaky=11)
    assert len(summary.failures) == 20
    assert all(replace(case, cause=None) in labelled and case.status != "passed" for case in summary.failures)
    assert summary.flaky_tests == [case for case in labelled if case.flaky]


def test_what_xml_forbids_is_replaced(tmp_path):
    text = "\x00\x1b\ud800\udcff\uffff"
    case = Case(name=text, status="failed", message=text, details=text)
    summary = write_cases([case], tmp_path / "junit.xml", job=text, label="")
    assert seen_by_junitparser(tmp_path / "junit.xml") == (1, 1)
    assert [replace(case, cause=None) for case in summary.failures] == list(read_cases(tmp_path / "junit.xml"))
    assert summary.failures[0].name == "␀␛??�"


def test_a_fault_halfway_leaves_the_old_file(tmp_path):
    def failing():
        yield Case(name="new", status="passed")
        raise OSError("disk full")

    write_cases([Case(name="old", status="failed")], tmp_path / "junit.xml", job="j", label="")
    with pytest.raises(OSError, match="disk full"):
        write_cases(failing(), tmp_path / "junit.xml", job="j", label="")
    assert [case.name for path in tmp_path.iterdir() for case in read_cases(path)] == ["old"]
