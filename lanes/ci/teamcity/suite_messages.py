"""One job's tests, each reported exactly once."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from lanes.ci.teamcity.service_messages import Flow
from lanes.junit.markup import legal_xml_text
from lanes.results import Case, Status
from lanes.text import abridged

MAX_TEXT_LENGTH = 50_000
MAX_METADATA_LENGTH = 1024


class Suite:
    def __init__(self, flow: Flow, name: str) -> None:
        self._flow = flow
        self._name = name
        self._uses: Counter[str] = Counter()
        self._early: defaultdict[tuple[str, Status], list[str]] = defaultdict(list)

    def report_early(self, case: Case) -> None:
        """While the job runs. The job's `junit.xml` will hold the same case."""
        self._early[_name_of(case), case.status].append(self._send(case))

    def report(self, case: Case) -> str:
        """Unless that was done early. Returns the test's name."""
        early = self._early.get((_name_of(case), case.status))
        return early.pop(0) if early else self._send(case)

    def attach(self, attachments: Iterable[tuple[str, str, str]]) -> None:
        """Each is a test's name, "image" or "video", and the path of a published artifact."""
        for test, kind, path in attachments:
            if len(path) <= MAX_METADATA_LENGTH:
                self._flow.send("testMetadata", testName=f"{self._name}: {test}", type=kind, value=path)

    def close(self) -> None:
        if self._uses:
            self._flow.send("testSuiteFinished", name=self._name)

    def _send(self, case: Case) -> str:
        send = self._flow.send
        if not self._uses:
            send("testSuiteStarted", name=self._name)
        name = self._distinct(_name_of(case))
        send("testStarted", name=name)
        if case.output:
            send("testStdOut", name=name, out=_cut(case.output))
        if case.status == "skipped":
            send("testIgnored", name=name, message=_cut(case.message))
        elif case.status != "passed":
            send("testFailed", name=name, message=_cut(case.message) or case.status, details=_cut(case.details))
        elif case.flaky:
            # Not testRetrySupport: that counts each attempt, and lets any later pass mute a failure, build-wide.
            send("testMetadata", name="flaky", value=(case.message or "passed on a retry")[: MAX_METADATA_LENGTH // 2])
            send("testStdErr", name=name, out=_cut(f"Flaky: it passed on a retry.\n{case.message}\n{case.details}"))
        send("testFinished", name=name, duration=round((case.seconds or 0) * 1000))
        return name

    def _distinct(self, name: str) -> str:
        """TeamCity would merge two tests of one name."""
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self._distinct(f"{name} #{self._uses[name]}")


def _name_of(case: Case) -> str:
    return legal_xml_text(".".join(filter(None, (case.classname, case.name)))) or "unnamed"


def _cut(text: str) -> str:
    return abridged(text, MAX_TEXT_LENGTH)
