import json
import os
import platform
import shlex
import subprocess
import sys
import tarfile

import pytest

from tests.pythons import MISSING, OWN, SHOW_VERSION, other_python

# uv refuses a download without such a file.
SYSCONFIG_DATA = "# system configuration generated and used by the sysconfig module\nbuild_time_vars = {}\n"


class Mirror:
    """A folder that is uv's only source of Pythons, for a machine that has none on its PATH.

    Its one download is a script that starts the tests' own Python.
    """

    def __init__(self, project, folder):
        python = shlex.quote(os.path.realpath(sys.executable))
        project.write(f"download/bin/python{OWN}", f'#!/bin/sh\nexec {python} "$@"\n', executable=True)
        project.write(f"download/lib/python{OWN}/_sysconfigdata__test.py", SYSCONFIG_DATA)
        self.archive, self.installed = folder / "python.tar.gz", folder / "installed"
        with tarfile.open(self.archive, "w:gz") as archive:
            archive.add(project / "download", "python")
        download = {
            "name": "cpython",
            "arch": {"family": platform.machine().replace("arm64", "aarch64"), "variant": None},
            "os": sys.platform,
            "libc": "gnu" if sys.platform == "linux" else "none",
            **dict(zip(("major", "minor", "patch"), sys.version_info, strict=False)),
            "url": self.archive.as_uri(),
        }
        (folder / "downloads.json").write_text(json.dumps({"test": download}))
        (folder / "home").mkdir()
        self.env = {
            "PATH": folder / "home",
            "HOME": folder / "home",
            "UV_PYTHON_DOWNLOADS": "manual",
            "UV_PYTHON_DOWNLOADS_JSON_URL": folder / "downloads.json",
            "UV_PYTHON_INSTALL_DIR": self.installed,
            "UV_PYTHON_INSTALL_MIRROR": None,
        }


@pytest.fixture
def mirror(project, tmp_path):
    return Mirror(project, tmp_path)


def provide(project, *versions, expect=0, **options):
    return project.lanes("pipeline", "pythons", "--bin", "bin", *versions, expect=expect, **options).output


def version_of(program):
    return subprocess.check_output([program, "-c", SHOW_VERSION], text=True).split()[1]


def test_the_machines_pythons_are_linked_under_their_usual_names(project):
    other = other_python()[0]
    provide(project, "py" + OWN.replace(".", ""), other, platform.python_version())
    assert {link.name: version_of(link) for link in (project / "bin").iterdir()} == {
        f"python{OWN}": OWN,
        f"python{other}": other,
    }


def test_a_python_that_is_found_through_its_own_link_stays_usable(project, mirror):
    provide(project, OWN)
    provide(project, OWN, env=mirror.env | {"PATH": project / "bin"})
    assert version_of(project / f"bin/python{OWN}") == OWN
    assert not mirror.installed.exists()


def test_a_link_to_another_version_is_replaced(project):
    (project / "bin").mkdir()
    (project / f"bin/python{OWN}").symlink_to(other_python()[1].executable)
    provide(project, OWN, env={"PATH": os.pathsep.join([str(project / "bin"), os.path.dirname(sys.executable)])})
    assert version_of(project / f"bin/python{OWN}") == OWN


def test_a_missing_python_is_installed_once_whatever_uv_the_project_demands(project, mirror):
    project.write("uv.toml", 'required-version = "==0.0.1"\n')
    assert f"Installing Python {OWN} with uv." in provide(project, OWN, env=mirror.env)
    assert list(mirror.installed.glob(f"cpython-*/bin/python{OWN}"))
    assert not list(mirror.env["HOME"].glob("**/bin/python*"))
    assert version_of(project / f"bin/python{OWN}") == OWN

    mirror.archive.unlink()
    assert "Installing" not in provide(project, OWN, env=mirror.env)


@pytest.mark.parametrize(("version", "downloads"), [(MISSING, "manual"), (OWN, "never")])
def test_a_python_that_cannot_be_installed_is_an_error_with_a_remedy(project, mirror, version, downloads):
    output = provide(project, version, expect=1, env=mirror.env | {"UV_PYTHON_DOWNLOADS": downloads})
    assert f"This machine lacks Python {version}, and uv could not install it" in output
    assert "UV_PYTHON_INSTALL_MIRROR" in output
    assert not (project / "bin").exists()


def test_text_that_is_no_version_is_refused(project):
    assert "'latest' is no version of Python" in provide(project, "latest", expect=2)
