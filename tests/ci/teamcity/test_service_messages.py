import io

from teamcity.messages import escape_value

from lanes.ci.teamcity.service_messages import Flow, escape
from tests.ci.teamcity.server import parse
from tests.report.awkward import awkward_texts


def test_any_text_is_one_message_and_arrives_unchanged():
    for text in awkward_texts(500):
        stream = io.StringIO()
        Flow(stream, text).send("message", text=text)
        [line] = stream.getvalue().splitlines()
        assert parse(line) == ("message", {"text": text, "flowId": text})


def test_ascii_is_escaped_as_teamcity_messages_does_it():
    text = "".join(map(chr, range(32, 127))) + "\n\r"
    assert escape(text) == escape_value(text)


def test_other_characters_become_utf16_units():
    assert escape("é😀\x1b\udc80") == "|0x00e9|0xd83d|0xde00|0x001b|0x003f"
