import pytest

from lanes.teardown.package_versions import superseded


@pytest.mark.parametrize(
    ("left", "built"),
    [
        ("dist/app-1.0-py3-none-any.whl", "dist/app-1.1-py3-none-any.whl"),
        ("app-1-py3-none-any.whl", "app-2-py3-none-any.whl"),
        ("My.App-1.9.tar.gz", "my_app-1.10-py3-none-any.whl"),
        ("app-1.0rc1.tar.gz", "app-1.0.tar.gz"),
        ("app-0.1.dev3+g1a2b.d20250101.tar.gz", "app-0.1.dev3+g9f8e.d20250102.tar.gz"),
        ("app-1.0.0-beta.1.tgz", "app-1.0.0-beta.2.tgz"),
        ("web-ui-1.0-SNAPSHOT-sources.jar", "web-ui-1.0.jar"),
        ("app_1.0-1_amd64.deb", "app_1.0-2_amd64.deb"),
        ("App.Core.1.2.3.nupkg", "App.Core.1.3.0.nupkg"),
        ("app-v1.0-linux.tar.xz.sha256", "app-v1.1-linux.tar.xz"),
    ],
)
def test_an_older_version_is_superseded(left, built):
    assert superseded([left], [built]) == {left}


@pytest.mark.parametrize(
    ("left", "built"),
    [
        ("app-1.0.tar.gz", "app-1.0-py3-none-any.whl"),
        ("app-1.0.dev3+g1a2b.tar.gz", "app-1.0.dev3+g1a2b-py3-none-any.whl"),
        ("app-1.0-cp311-cp311-linux_x86_64.whl", "app-1.0-cp312-cp312-linux_x86_64.whl"),
        ("app-1.0-linux.zip", "app-1.0-macos.zip"),
        ("app-1.0.linux.zip", "app-1.0.macos.zip"),
        ("app-1.0.linux-amd64.tar.gz", "app-1.0.darwin-amd64.tar.gz"),
        ("app-1.0-1.noarch.rpm", "app-1.0-1.src.rpm"),
        ("app-1.0-developer.zip", "app-1.0-user.zip"),
        ("app-2.0.tar.gz", "app-1.0.tar.gz"),
        ("other-1.0.tar.gz", "app-2.0.tar.gz"),
        ("part-1.zip", "part-2.zip"),
        ("chapter-1.1.html", "chapter-1.2.html"),
    ],
)
def test_anything_else_may_be_part_of_the_build(left, built):
    assert superseded([left], [built]) == set()
