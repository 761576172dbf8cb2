import pytest

from lanes.combined_coverage.checkout_files import CheckoutFiles
from lanes.combined_coverage.hook_reports import Source
from lanes.combined_coverage.record import MeasuredFile
from lanes.injected.coverage_measurements import source_checksum

SITE = "/job/.nox/tests/lib/python3.12/site-packages"
SAME = ["build/lib/pkg/a/util.py", "src/pkg/a/util.py", "src/pkg/b/util.py", ".nox/x/site-packages/pkg/a/util.py"]


@pytest.fixture(params=["git", "no git"])
def checkout(project, request):
    for name in SAME:
        project.write(name, "x = 1\n")
    project.write("lib/renamed.py", "x = 1\n")
    if request.param == "git":
        project.commit()
    return CheckoutFiles(project.root, "/job")


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        ("/job/src/pkg/b/util.py", "src/pkg/b/util.py"),
        (f"{SITE}/pkg/a/util.py", "src/pkg/a/util.py"),
        (f"{SITE}/pkg/b/util.py", "src/pkg/b/util.py"),
        ("/usr/lib/python3/dist-packages/pkg/renamed.py", "lib/renamed.py"),
        ("/unpacked/sdist/src/pkg/b/util.py", "src/pkg/b/util.py"),
    ],
)
def test_a_copy_is_mapped_to_the_closest_file_with_its_content(project, checkout, measured, expected):
    checksum = source_checksum(project / SAME[0])
    data = MeasuredFile(checksum=checksum, lines={1})
    assert checkout.map({Source(measured, checksum): data}) == ({expected: data}, [])


def test_other_code_is_left_out_and_another_version_counts_as_not_covered(project, checkout):
    names = [f"{SITE}/pkg/a/util.py", f"{SITE}/pkg/_version.py", "/elsewhere/script.py"]
    files, left_out = checkout.map({Source(name, "other"): MeasuredFile(checksum="other", lines={1}) for name in names})
    assert files == {"src/pkg/a/util.py": MeasuredFile(checksum=source_checksum(project / SAME[0]))}
    assert left_out == ["pkg/_version.py", "pkg/a/util.py"]
