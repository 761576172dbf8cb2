import json
import tracemalloc
from random import Random
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from lanes.junit.gather import gather
from lanes.junit.reader import read_cases
from lanes.results import Counts
from tests.junit.samples import counted, random_report, seen_by_junitparser
from tests.support import shared


@pytest.fixture
def target(tmp_path):
    return tmp_path / "junit.xml"


@pytest.fixture
def gathered(tmp_path, target):
    def gathered(*contents, target=target, **options):
        sources = {f"{number}.xml": tmp_path / f"{number}.xml" for number in range(len(contents))}
        for path, content in zip(sources.values(), contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return gather(sources, target, **{"job": "main/unit", "label": "", "mask": None} | options)

    return gathered


def assert_every_reader_counts(path, counts):
    assert counted(read_cases(path)) == counts
    assert seen_by_junitparser(path) == (counts.total, counts.failed + counts.errors)
    root = ElementTree.parse(path).getroot()
    totals = [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == [counts.total, counts.failed, counts.errors, counts.skipped]
    for suite in root.iter("testsuite"):
        assert int(suite.get("tests")) == len(list(suite.iter("testcase")))


@pytest.mark.parametrize("below", [".", "reported"])
def test_reports_of_real_tools(below, target):
    folder = shared("junit") / below
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        summary = gather({name: folder / name}, target, job="main/unit", label="a=1", mask=None)
        assert bool(summary.unreadable) == ("unreadable" in expected), name
        counts = Counts(**{key: expected.get(key, 0) for key in Counts.__struct_fields__})
        counts.total = expected.get("cases", 0)
        assert summary.counts == counts, name
        assert_every_reader_counts(target, counts)
        if "seconds" in expected:
            assert sum(case.seconds for case in read_cases(target)) == pytest.approx(expected["seconds"]), name


def test_random_reports_keep_their_cases(gathered, tmp_path, target):
    for seed in range(60):
        texts, counts = zip(*(random_report(Random(seed * 3 + part)) for part in range(3)), strict=True)
        assert gathered(*texts).counts == Counts.sum(counts), seed
        assert_every_reader_counts(target, Counts.sum(counts))
        assert list(read_cases(target)) == [case for part in range(3) for case in read_cases(tmp_path / f"{part}.xml")]


def test_a_damaged_report_gives_a_result_or_a_clear_error(gathered, target):
    readable = set()
    for seed in range(400):
        random = Random(seed)
        data = bytearray(b'<?xml version="1.0" encoding="utf-8"?>' + random_report(random)[0].encode())
        for _ in range(random.randint(1, 3)):
            data[random.randrange(len(data))] = random.randrange(256)
        summary = gathered(bytes(data))
        assert counted(read_cases(target)) == summary.counts, seed
        assert all(message.startswith("0.xml is not") for message in summary.unreadable)
        readable.add(not summary.unreadable)
    assert readable == {True, False}


def test_nothing_is_dropped(gathered, target):
    gathered(
        '<testsuites name="all" uuid="u1" xmlns:x="urn:x%" x:schema="s">'
        '<properties><property name="root" value="1"/></properties>'
        '<testsuite name="outer" hostname="h" time="9"><properties><property name="p">text</property></properties>'
        '<testsuite name="inner"><testcase name="t" time="soon" xml:lang="de" assertions="2">'
        '<properties><property name="p" value="a&#10;b"/><property name="p"/></properties>'
        '<x:step x:n="1">before<b/>after&#13;</x:step></testcase></testsuite>'
        '<system-out>suite log</system-out><extra xmlns="urn:y"/></testsuite></testsuites>'
    )
    loose, outer = ElementTree.parse(target).getroot()
    assert loose.find("properties/property").attrib == {"name": "root", "value": "1"}
    assert loose.get("name") == "main/unit: all"
    kept = {"name": "main/unit: outer", "hostname": "h", "time": "9", "root-uuid": "u1", "{urn:x%}schema": "s"}
    assert outer.attrib.items() >= (kept | {"lanes-source": "0.xml"}).items()
    assert [child.tag for child in outer] == ["properties", "testsuite", "system-out", "{urn:y}extra"]
    assert (outer.findtext("properties/property"), outer.findtext("system-out")) == ("text", "suite log")
    case = outer.find("testsuite[@name='inner']/testcase")
    language = "{http://www.w3.org/XML/1998/namespace}lang"
    assert case.attrib == {"name": "t", "unreadable-time": "soon", language: "de", "assertions": "2"}
    assert [each.get("value") for each in case.iter("property")] == ["a\nb", None]
    assert list(case.find("{urn:x%}step[@{urn:x%}n='1']").itertext()) == ["before", "after\r"]


def test_an_unreadable_source_leaves_no_part_and_the_others_are_kept(gathered, target):
    good = '<testsuite><testcase name="kept"/></testsuite>'
    cut = "<testsuite><testsuite/><testsuite>" + '<testcase name="lost"><failure/></testcase>' * 5000
    summary = gathered(good, cut, good)
    assert [message.split(":")[0] for message in summary.unreadable] == ["1.xml is not a readable JUnit file"]
    assert summary.failures == []
    assert_every_reader_counts(target, Counts(total=2, passed=2))


def test_a_label_keeps_cells_apart(gathered, target):
    summary = gathered('<testsuite><testcase name="t"><failure/></testcase></testsuite>', label='v="<1>"\x01')
    assert [replace(case, cause=None) for case in summary.failures] == list(read_cases(target))
    assert summary.failures[0].name == 't [v="<1>"␁]'


def test_a_case_that_failed_in_an_earlier_attempt_is_flaky(gathered, tmp_path, target):
    first = tmp_path / "first.xml"
    report = '<testsuite><testcase name="a">{}</testcase><testcase name="b"/><testcase><error/></testcase></testsuite>'
    gathered(report.format('<failure message="boom">trace</failure>'), target=first, label="x")
    summary = gathered(report.format(""), label="x", failed_before=[first, tmp_path / "never-written.xml"])
    assert summary.counts == Counts(total=3, passed=2, errors=1, flaky=1)
    assert [(case.name, case.message, case.details) for case in read_cases(target) if case.flaky] == [
        ("a [x]", "boom", "trace")
    ]


def test_secrets_are_masked_however_they_are_spelt(gathered, target):
    summary = gathered(
        '<testsuites id="s3cret"><testsuite name="s3cret"><system-out>s3<![CDATA[cret]]></system-out>'
        '<testcase name="s&#51;cret"><failure message="s3\x1b[1mcret"><a/>s3cret</failure></testcase>'
        "</testsuite></testsuites>",
        mask=lambda text: text.replace("s3cret", "***"),
    )
    assert "cret" not in target.read_text() + repr(summary)
    assert target.read_text().count("***") == 6


def test_counts_that_claim_absent_cases_get_a_warning(gathered):
    summary = gathered(
        '<testsuite tests="6"/>', '<testsuites tests="1"><testsuite tests="1"><testcase/></testsuite></testsuites>'
    )
    assert summary.warnings == ["0.xml claims 6 tests but holds 0."]


def test_the_summary_stays_small(gathered):
    summary = gathered(f"<testsuite>{f'<testcase><failure>{chr(120) * 20_000}</failure></testcase>' * 30}</testsuite>")
    assert (summary.counts.failed, len(summary.failures)) == (30, 20)
    assert len(summary.failures[0].details) < 9000


def test_memory_does_not_grow_with_one_giant_suite(tmp_path, target):
    source = tmp_path / "giant.xml"
    case = f'<testcase name="t"><system-out>{"x" * 1000}</system-out></testcase>'
    source.write_text(f"<testsuites><testsuite><testsuite>{case * 10_000}</testsuite></testsuite></testsuites>")
    tracemalloc.start()
    try:
        summary = gather({"giant": source}, target, job="", label="", mask=None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary.counts.total == 10_000
    assert peak < source.stat().st_size / 5
