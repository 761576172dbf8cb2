from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from lanes.ci.github.step_summary import append_summary, render_summary
from lanes.report.sanitize import one_line
from lanes.results import Audit, Case, Coverage, FileCoverage, HungTest
from tests.report.awkward import awkward_texts
from tests.report.replay import finished_job, finished_run

LIMIT = 1024 * 1024


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.code, self.prose, self._in_code = [], [], "", False
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, _):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, _):
        self._in_code = False

    def handle_data(self, data):
        if self._in_code:
            self.code.append(data)
        else:
            self.prose += data


def page_with(text, folder):
    case = Case(name=text, status="failed", message=text, details=text)
    fields = {"reason": text, "rerun": text, "explained_by_tests": False, "notes": [text]}
    fields["flaky_tests"] = [Case(name=text, status="passed", flaky=True, message=text)]
    fields["hung_tests"] = [HungTest(id=text, stack=[text])]
    jobs = [finished_job(folder, f"{text}{n}", [case], text, matrix={text: f"{text}{n}"}, **fields) for n in (1, 2)]
    jobs[1].name = jobs[0].name
    result = finished_run(jobs, problems=[text], notes=[f"note {text}"], audit=Audit(missing=[text]))
    file = FileCoverage(path=text, percent=0, statements=1, missing=text)
    result.coverage = Coverage(percent=0, display="0", statements=1, covered_statements=0, partial=text, files=[file])
    return Page(render_summary(result, folder, LIMIT))


def test_any_text_gives_the_same_page_around_it(tmp_path):
    plain = page_with("xy", tmp_path)
    assert plain.tags.count("table") == 5
    assert "note xy\n" in plain.code
    for number, text in enumerate(awkward_texts(100)):
        page = page_with(f"x{text}y", tmp_path / str(number))
        assert (page.tags, page.prose) == (plain.tags, plain.prose), repr(text)
        assert one_line(f"x{text}y1") in page.code


@pytest.mark.parametrize("used", [0, LIMIT - 5000, LIMIT - 10])
def test_the_summary_fits_into_what_the_jobs_left_of_the_limit(tmp_path, used):
    text = "\n".join(["😀" * 400] * 40)
    cases = [Case(name=f"test_{n}", status="failed", message=text, details=text, line=n + 1) for n in range(48)]
    result = finished_run([finished_job(tmp_path, f"main/{n}", cases[n::4], text) for n in range(4)])
    path = tmp_path / "summary.md"
    path.write_text("x" * used)
    append_summary(path, result, tmp_path)
    assert path.stat().st_size <= LIMIT
    written = path.read_text()[used:]
    if used < LIMIT - 10:
        assert "48 failed" in written
        assert "There is more than fits here" in Page(written).prose


def test_failed_jobs_come_first_in_a_long_table(tmp_path):
    jobs = [finished_job(tmp_path, f"main/{n}", outcome="failed" if n == 149 else "passed") for n in range(150)]
    page = Page(render_summary(finished_run(jobs), tmp_path, LIMIT))
    assert page.code[0] == "main/149"
    assert "And 50 more: 50 passed." in page.prose
