from random import Random

import pytest

from lanes.junit.reader import Unreadable, read_cases
from lanes.results import Case
from tests.junit.samples import counted, random_report


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "report.xml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_cases(path))

    return read


def test_a_case_has_its_place_its_texts_and_no_colour_codes(read):
    assert read(
        '<testsuite file="a.cy.js"><testcase classname="C" name="n" time="1.5">'
        '<failure message="\x1b[31mred\x1b[0m" file="b.cpp" line="19">first</failure><failure>second</failure>'
        "<system-out>out</system-out><system-err><![CDATA[<err>]]></system-err></testcase><testcase/></testsuite>"
    ) == [
        Case(
            classname="C",
            name="n",
            status="failed",
            seconds=1.5,
            message="red",
            details="first\nsecond",
            output="out\n<err>",
            file="b.cpp",
            line=19,
        ),
        Case(name="", status="passed", file="a.cy.js"),
    ]


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("1,234.56", 1234.56), ("0,250", 0.25), ("1e-3", 0.001), (" 2 ", 2), ("0", 0)]
    + [(unknown, None) for unknown in ("", "-1", "nan", "inf", "1e300", "soon", "1,2,3")],
)
def test_times(read, time, seconds):
    assert read(f'<testsuite><testcase time="{time}"/></testsuite>')[0].seconds == seconds


@pytest.mark.parametrize(
    ("start", "encoding"),
    [
        ("", "utf-8-sig"),
        ("", "utf-16"),
        ('\ufeff<?xml version="1.0" encoding="UTF-16"?>', "utf-16-be"),
        ('<?xml version="1.0" encoding="UTF-16"?>', "utf-8"),
        ('<?xml version="1.0" encoding="UTF-8"?>', "utf-16"),
        ("<?xml version='1.0' encoding='ISO-8859-1'?>", "latin-1"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>', "shift_jis"),
        ('\r\n\r\n<?xml version="1.0"?>\r\n<!DOCTYPE testsuite>', "utf-8"),
    ],
)
def test_files_as_they_are_saved(read, start, encoding):
    assert read(f'{start}<testsuite><testcase name="90°"/></testsuite>\r\n'.encode(encoding))[0].name == "90°"


def test_what_xml_forbids_is_replaced(read):
    name = b"\x00 \x1b &#27; &#x1B; &#0; &#xD800; &#xFFFF; \xef\xbf\xbe \xff &#65;"
    assert read(b'<testsuite><testcase name="%s"/></testsuite>' % name)[0].name == "␀ ␛ ␛ ␛ ␀ � � � � A"


def test_the_size_of_the_pieces_changes_nothing(read, monkeypatch):
    text = random_report(Random(1), size=14)[0].replace("plain", "&#27;&#x0000001b;")
    whole = read(text)
    assert len(whole) > 20
    for size in (13, 14, 15, 16, 17, 101):
        monkeypatch.setattr("lanes.junit.xml_input._CHUNK_SIZE", size)
        assert read(text) == whole


def test_a_text_past_the_limit_of_other_parsers(read):
    log = "x" * 11_000_000
    assert read(f"<testsuite><testcase><system-out>{log}</system-out></testcase></testsuite>")[0].output == log


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("\n", "it is empty"),
        ("all tests passed", "not valid XML"),
        ("<testsuite><testcase/>", "cut short"),
        ("<testsuite/><testsuite/>", "not valid XML"),
        ("<coverage/>", "its root is <coverage>"),
        ('<testsuites xmlns="urn:check"/>', "namespace urn:check"),
        ('<?xml version="1.0" encoding="klingon"?><testsuite/>', "unknown encoding"),
        ('<?xml version="1.0" encoding="hex"?><testsuite/>', "not a text encoding"),
        ('<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite>&b;</testsuite>', "entity 'a'"),
        ('<!DOCTYPE x [<!ENTITY a SYSTEM "other.txt">]><testsuite>&a;</testsuite>', "entity 'a'"),
        ("<testsuite>" * 201 + "</testsuite>" * 201, "nested more than 200"),
        ("<testsuite><testcase>" + "<a>" * 2000 + "</a>" * 2000 + "</testcase></testsuite>", "nested more than 200"),
        ("<testsuite>" + "<testcase>" * 2000 + "</testcase>" * 2000 + "</testsuite>", "nested more than 200"),
        ("<testsuite>" + "<a>" * 100_000, "nested more than 200"),
    ],
    ids=lambda text: text[:30],
)
def test_an_unreadable_file_is_named_with_the_cause(read, content, cause):
    with pytest.raises(Unreadable, match=rf"report\.xml .*{cause}"):
        read(content)


def test_a_missing_file_is_unreadable(tmp_path):
    with pytest.raises(Unreadable, match="No such file"):
        list(read_cases(tmp_path / "gone.xml"))


def test_random_reports_give_their_counts(read):
    for seed in range(200):
        text, counts = random_report(Random(seed))
        assert counted(read(text)) == counts, seed


def test_no_truncated_report_is_readable(read):
    data = random_report(Random(5))[0].encode()
    for length in range(0, len(data), len(data) // 300 + 1):
        with pytest.raises(Unreadable):
            read(data[:length])
