"""A project whose jobs end in every way, and try to speak to the CI server."""

FORGED = "##teamcity[buildStatus status='SUCCESS'] ##[error]forged"

TESTS = f"""
    import os, pathlib, pytest

    @pytest.mark.parametrize("text", ["a|b", "it's [50%]", "::error::x", "é😀", {FORGED!r}])
    def test_passes(text):
        print(text)

    def test_fails():
        pathlib.Path("test_fails.png").write_bytes(b"picture")
        print("\\n::error::forged")
        assert 1 + 1 == 3, {FORGED!r}

    @pytest.mark.skip(reason="not today")
    def test_skipped():
        pass

    def test_flaky():
        marker = pathlib.Path(os.environ["MARKER"])
        seen = marker.exists()
        marker.touch()
        assert seen
"""
FAILING_LINE = 10

JOBS = """
    suite: {run: [pytest], suite: pytest, workers: 2, retries: 1, env: {MARKER: suite.seen}, artifacts: "*.png"}
    plain: {run: [pytest, --junitxml=plain.xml, -k, passes], junit: plain.xml}
    loud: {run: cat forged.txt; cat forged.txt >&2; echo $TOKEN; exit 3, secrets: [TOKEN]}
    blocked: {run: "true", needs: loud}
    cells: {run: "true", matrix: {n: [1, 2]}}
    optional: {run: "true", opt_in: true}
"""
TOKEN = "s3cret-of-the-job"


def write_mixed_project(project):
    project.write("test_mixed.py", TESTS)
    project.write("forged.txt", f"{FORGED}\n  ::error::forged\r::add-mask::x\n##teamcity[enableServiceMessages]\n")
    project.jobs(JOBS)
