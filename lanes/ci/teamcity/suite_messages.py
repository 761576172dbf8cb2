"""Reports one job's tests to TeamCity as a test suite, with each test exactly once.

See https://www.jetbrains.com/help/teamcity/service-messages.html#Reporting+Tests
"""

from collections import Counter, defaultdict

from lanes.ci.teamcity.service_messages import Flow
from lanes.junit.markup import legal_xml_text
from lanes.results import Case, Status
from lanes.text import abridged

MAX_TEXT_LENGTH = 50_000
MAX_METADATA_LENGTH = 1024  # This limits the `value` of a `testMetadata` message.


class SuiteReporter:
    """Sends the service messages for one test suite. The suite is opened when its first test is sent.

    A test can arrive twice: live while its job runs, and again when the job's `junit.xml` is read.
    """

    def __init__(self, flow: Flow, name: str) -> None:
        self._flow = flow
        self._name = name
        self._name_counts: Counter[str] = Counter()
        # For each test name and status, this holds the unique names under which such tests were sent live.
        self._sent_live: defaultdict[tuple[str, Status], list[str]] = defaultdict(list)

    def report_live(self, case: Case) -> None:
        """Send a test while its job is still running, and remember it so that `report` does not send it again."""
        unique_name = self._send_test(case)
        self._sent_live[_test_name(case), case.status].append(unique_name)

    def report(self, case: Case) -> str:
        """Send a test unless `report_live` already has, and return the name under which TeamCity knows it."""
        if unique_names := self._sent_live.get((_test_name(case), case.status)):
            return unique_names.pop(0)
        return self._send_test(case)

    def attach(self, test_name: str, kind: str, path: str) -> None:
        """Tell TeamCity to show a published file with a test that has been sent. The suite may already be closed.

        `kind` is "image", "video" or "artifact". A file whose path is longer than `MAX_METADATA_LENGTH` is left out.

        See https://www.jetbrains.com/help/teamcity/reporting-test-metadata.html
        """
        if len(path) <= MAX_METADATA_LENGTH:
            self._flow.send("testMetadata", testName=f"{self._name}: {test_name}", type=kind, value=path)

    def close(self) -> None:
        """End the suite, if any test has opened it."""
        if self._name_counts:
            self._flow.send("testSuiteFinished", name=self._name)

    def _send_test(self, case: Case) -> str:
        """Send all messages for one finished test, and return its unique name."""
        send = self._flow.send
        if not self._name_counts:
            send("testSuiteStarted", name=self._name)
        name = self._unique_name(_test_name(case))
        send("testStarted", name=name)
        if case.reused:
            send("testMetadata", name="reused", value="from an earlier run on the same inputs")
        if case.output:
            send("testStdOut", name=name, out=_shorten(case.output))
        if case.status == "skipped":
            send("testIgnored", name=name, message=_shorten(case.message))
        elif case.status != "passed":
            send("testFailed", name=name, message=_shorten(case.message) or case.status, details=_shorten(case.details))
        elif case.flaky:
            # `testRetrySupport` is not used. It counts each attempt as a test run, and throughout the build it lets
            # any later pass mute a failure:
            # https://www.jetbrains.com/help/teamcity/service-messages.html#Enabling+Test+Retry
            reason = case.message or "passed on a retry"
            send("testMetadata", name="flaky", value=reason[: MAX_METADATA_LENGTH // 2])
            explanation = f"Flaky: it passed on a retry, or in enough trials.\n{case.message}\n{case.details}"
            send("testStdErr", name=name, out=_shorten(explanation))
        send("testFinished", name=name, duration=round((case.seconds or 0) * 1000))
        return name

    def _unique_name(self, name: str) -> str:
        """Return the name, with a suffix such as " #2" if the suite has already used it.

        TeamCity would count two tests with one name as two runs of a single test:
        https://www.jetbrains.com/help/teamcity/service-messages.html#Nested+Test+Reporting
        """
        self._name_counts[name] += 1
        if self._name_counts[name] == 1:
            return name
        return self._unique_name(f"{name} #{self._name_counts[name]}")


def _test_name(case: Case) -> str:
    """Return the test's name as `junit.xml` spells it, so that a live test matches its entry in that file."""
    parts = [part for part in (case.classname, case.name) if part]
    return legal_xml_text(".".join(parts)) or "unnamed"


def _shorten(text: str) -> str:
    return abridged(text, MAX_TEXT_LENGTH)
