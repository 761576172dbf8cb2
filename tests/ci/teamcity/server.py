"""Reads a build log as TeamCity does, but refuses whatever TeamCity would have to guess at."""

import re
import zipfile
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

VALUE = r"(?:[^|'\[\]\n\r]|\|[|'\[\]nr]|\|0x[0-9a-fA-F]{4})*"
MESSAGE = re.compile(rf"##teamcity\[(\w+)(?: '({VALUE})'|((?: \w+='{VALUE}')*))\]")
ENDS = {"blockClosed": "blockOpened", "testSuiteFinished": "testSuiteStarted", "testFinished": "testStarted"}
IN_A_TEST = {"testFailed", "testIgnored", "testStdOut", "testStdErr"}
OTHERS = {"message", "testMetadata", "buildProblem", "buildStatus", "buildStatisticValue", "publishArtifacts"}


def unescape(value):
    def one(found):
        return chr(int(found[2], 16)) if found[2] else {"n": "\n", "r": "\r"}.get(found[1], found[1])

    units = re.sub(r"\|(0x(.{4})|.)", one, value)
    return units.encode("utf-16", "surrogatepass").decode("utf-16")


def parse(line):
    found = MESSAGE.fullmatch(line)
    assert found, f"not one whole service message: {line!r}"
    assert line.count("##teamcity[") == 1
    pairs = [("", found[2])] if found[2] is not None else re.findall(rf" (\w+)='({VALUE})'", found[3])
    assert len(dict(pairs)) == len(pairs)
    return found[1], {name: unescape(value) for name, value in pairs}


class Build:
    def __init__(self, log):
        assert log.isascii()
        self.messages = [parse(line) for line in log.splitlines()]
        self.tests = {}  # full name: the kinds of message inside it, each with its attributes
        self.attached = []
        flows = defaultdict(list)
        for kind, values in self.messages:
            self._take(kind, values, flows[values.get("flowId")])
        assert not any(flows.values()), "a flow was left open"

    def _take(self, kind, values, opened):
        in_test = bool(opened) and opened[-1][0] == "testStarted"
        if kind in ENDS.values():
            assert not in_test
            opened.append((kind, values["name"]))
        current = ": ".join(name for start, name in opened if start != "blockOpened")
        if kind == "testStarted":
            assert current not in self.tests, f"{current} was reported twice"
            self.tests[current] = {}
        elif kind in ENDS:
            assert opened.pop() == (ENDS[kind], values["name"])
            assert kind != "testFinished" or values["duration"].isdecimal()
        elif kind == "testMetadata" and "testName" in values:
            assert values["testName"] in self.tests
            self.attached.append((values["testName"], values["type"], values["value"]))
        elif kind in IN_A_TEST or kind == "testMetadata":
            assert in_test
            assert kind == "testMetadata" or opened[-1][1] == values["name"]
            assert kind not in self.tests[current]
            self.tests[current][kind] = values
        elif kind == "buildProblem":
            assert re.fullmatch(r"[A-Za-z_]\w{0,59}", values["identity"])
            assert len(values["description"]) <= 4000
        else:
            assert kind in OTHERS or kind in ENDS.values()
            assert kind != "buildStatus" or "status" not in values

    def all(self, kind):
        return [values for one, values in self.messages if one == kind]

    @property
    def text(self):
        return "\n".join(values["text"] for values in self.all("message"))

    @property
    def counts(self):
        return Counter(
            "failed" if "testFailed" in test else "skipped" if "testIgnored" in test else "passed"
            for test in self.tests.values()
        )

    @cached_property
    def artifacts(self):
        """Each published path, with the file that the agent would upload."""
        published = {}
        for values in self.all("publishArtifacts"):
            source, target = values[""].split(" => ")
            assert not re.search(r"[,*\n]", values[""])
            files = (path for path in Path(source).rglob("*") if path.is_file())
            published |= {f"{target}/{path.relative_to(source)}": path for path in files}
        return published

    def download(self, path):
        """The content of a published file, or of one in a zip, which is named as `name.zip!/file`."""
        artifact, _, entry = path.partition("!/")
        if not entry:
            return self.artifacts[artifact].read_bytes()
        with zipfile.ZipFile(self.artifacts[artifact]) as archive:
            return archive.read(entry)


def junit_counts(path):
    """Counted without Lanes."""
    return Counter(
        "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        for tags in ({child.tag for child in case} for case in ElementTree.parse(path).iter("testcase"))
    )
