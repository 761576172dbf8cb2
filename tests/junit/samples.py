"""Random JUnit files whose right counts are known, and a second opinion on the files that Lanes writes."""

from xml.sax.saxutils import escape, quoteattr

import junitparser

from lanes.results import Counts

TEXTS = ["plain", "a b[1,2]", "<&>\"'", "]]>", "%s %", "{x}", "naïve 日本 🙂", "two\nlines\tand a tab", "&amp;", ""]
# The attributes and the children of a case, its status, and whether it is flaky.
SHAPES = [
    ("", "", "passed", False),
    ("", "<system-out>{}</system-out>", "passed", False),
    ("", "<warning>{}</warning>", "passed", False),
    ("", "<flakyFailure><stackTrace>{}</stackTrace></flakyFailure>", "passed", True),
    ("", "<flakyError/>", "passed", True),
    ("", "<failure>{}</failure><rerunFailure/>", "failed", False),
    ("", "<skipped/><failure/><failure/>", "failed", False),
    ("", "<failure/><error>{}</error>", "error", False),
    ("", "<skipped>{}</skipped>", "skipped", False),
    (' status="notrun"', "", "skipped", False),
    (' status="disabled"', "<flakyFailure/>", "skipped", False),
    (' result="suppressed"', "", "skipped", False),
]


def random_report(random, size=8):
    counts = Counts()

    def children(depth):
        return "".join(child(depth + 1) for _ in range(random.randrange(size if depth < 3 else 1)))

    def child(depth):
        text, kind = random.choice(TEXTS), random.randrange(12)
        if kind < 2:
            return f'<testsuite name={quoteattr(text)} tests="0">{children(depth)}</testsuite>\n'
        if kind == 2:
            return f"<properties><property name={quoteattr(text)}>{escape(text)}</property></properties>"
        if kind == 3:
            counts.add("error")
            return f"<error>{escape(text)}</error>"
        marks, body, status, flaky = random.choice(SHAPES)
        counts.add(status, flaky)
        time = random.choice(["0.5", "0,25", "1,234.5", "1e-3", "-1", "NaN", ""])
        inner = f'<testsuite name="inner">{children(depth)}</testsuite>' if kind == 4 else ""
        return f'<testcase name={quoteattr(text)} time="{time}"{marks}>{body.format(escape(text))}{inner}</testcase>\n'

    root = random.choice(["testsuites", "testsuite"])
    return f"<{root}>{children(0)}</{root}>", counts


def counted(cases):
    counts = Counts()
    for case in cases:
        counts.add(case.status, case.flaky)
    return counts


def seen_by_junitparser(path):
    """How many cases it finds, and how many of them are red."""
    found = [case for suite in junitparser.JUnitXml.fromfile(str(path)) for case in suite]
    return len(found), sum(case.is_failure or case.is_error for case in found)
