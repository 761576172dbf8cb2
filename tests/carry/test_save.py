"""`lanes caches save` leaves only what anyone may read, and only what is worth carrying."""

import json

import pytest

from lanes.carry.confidentiality import credential_names, private_index
from lanes.system import OS
from tests.cache.support import rerun

SECRET = "s3cr3t-9fQ2xLw8"
MANIFEST = "lanes-cache.json"
DOWNLOAD = 'mkdir -p "$PIP_CACHE_DIR"; echo package > "$PIP_CACHE_DIR/download"'
JOBS = f"""
    plain: {{run: 'true', cache: true}}
    fetch: {{run: '{DOWNLOAD}; touch folder/package', workspace: copy, caches: [folder]}}
    """


def test_nothing_is_kept_of_a_job_with_a_secret_or_of_those_that_wait_for_it(server):
    server.origin.jobs(f"""
        plain: {{run: '{DOWNLOAD}', cache: true}}
        deploy: {{run: 'true', secrets: [DEPLOY], cache: true}}
        follower: {{run: 'true', after: [deploy], cache: true}}
        indirect: {{run: touch folder/a, needs: [follower], workspace: copy, caches: [folder]}}
        """)
    server.build(env={"DEPLOY": SECRET})
    assert server.files() == [MANIFEST, "results.tar.zst"]
    for name in ("deploy", "follower", "indirect"):
        assert f"Nothing of main/{name} is saved" in server.saved
        assert f"main-{name}".encode() not in server.content()
        assert f"main/{name}".encode() not in server.content()
    assert rerun(server.build(env={"DEPLOY": SECRET})) == ["deploy", "follower", "indirect"]


def test_a_job_waits_for_a_secret_also_through_a_job_that_this_machine_would_skip(server):
    server.origin.jobs(f"""
        sign: {{run: 'true', secrets: [KEY]}}
        bundle: {{run: 'true', needs: [sign], os: {"macos" if OS == "linux" else "linux"}}}
        check: {{run: 'true', after: [bundle], cache: true}}
        """)
    server.build("main/check")
    assert "Nothing of main/check is saved" in server.saved


@pytest.mark.parametrize("keep", ["cp LEAK folder", "ln -s $(cat LEAK) folder/link"])
def test_a_secret_that_has_reached_another_jobs_cache_is_not_kept(server, keep):
    keep = keep.replace("LEAK", f"{server.machine}/leak")
    server.origin.jobs(f"""
        deploy: {{run: 'echo $DEPLOY > {server.machine}/leak', secrets: [DEPLOY]}}
        other:
          run: until [ -s {server.machine}/leak ]; do sleep 0.02; done; {keep}
          workspace: copy
          caches: [folder]
        """)
    server.build("-j", 2, env={"DEPLOY": SECRET})
    assert "Left out the caches of main/other" in server.saved
    assert SECRET.encode() not in server.content()


def test_an_inherited_credential_counts_as_a_secret(server):
    server.origin.jobs(JOBS + "sandboxed: {run: 'true', workspace: sandbox, cache: true}")
    server.build(env={"API_TOKEN": SECRET})
    assert "because it gets $API_TOKEN" in server.saved
    assert server.files() == [MANIFEST, "results.tar.zst"]
    assert rerun(server.build(env={"API_TOKEN": SECRET})) == ["fetch", "plain"]


def test_packages_are_kept_unless_they_may_come_from_a_private_index(server):
    server.origin.jobs(JOBS)
    server.build()
    assert server.files() == ["downloads/pip/download", "environments.tar.zst", MANIFEST, "results.tar.zst"]
    server.build(env={"UV_DEFAULT_INDEX": "https://packages.invalid/simple"})
    assert server.files() == [MANIFEST, "results.tar.zst"]


def test_a_private_machine_keeps_only_durations(server):
    server.origin.jobs(JOBS)
    server.build(save=["--private"])
    assert server.files() == [MANIFEST]
    server.new_machine()
    server.restore()
    assert json.loads((server.checkout / ".lanes/job-times.json").read_text()).keys() == {"main/plain", "main/fetch"}


def test_a_save_that_cannot_be_sure_leaves_an_empty_cache(server):
    server.origin.jobs(JOBS)
    server.build()

    def check(reason):
        (server.folder / "downloads").mkdir(exist_ok=True)
        (server.folder / "downloads/package").touch()
        server.save()
        assert reason in server.saved
        assert server.files() == [MANIFEST]

    server.checkout.jobs("plain: {run: 'false'}\nfetch: {run: 'false'}")
    check("The config has changed")
    (server.machine / "run/result.json").unlink()
    check("result.json cannot be read")
    (server.machine / "run/journal.ndjson").touch()
    check("has not finished its teardown")


def test_only_the_passes_that_the_run_used_and_recent_downloads_are_kept(server):
    server.origin.jobs("a: {run: cat data, cache: true}")
    server.origin.write("data", "first")
    server.build()
    server.origin.write("data", "second")
    server.new_machine()
    server.restore()
    server.run()
    (server.folder / "downloads/pip").mkdir(parents=True)
    (server.folder / "downloads/pip/old").touch()
    manifest = json.loads((server.folder / MANIFEST).read_text())
    (server.folder / MANIFEST).write_text(json.dumps(manifest | {"downloads_since": 0}))
    server.save()
    assert server.files() == [MANIFEST, "results.tar.zst"]
    assert server.content().count(b".zip\0") == 1
    assert b"second" in server.content()


@pytest.mark.parametrize("names", [["page"], ["page", "downloads/pip/a"], ["downloads/a"], ["backup.tar.zst"]])
def test_a_folder_with_the_users_files_is_refused_before_anything_is_removed(project, tmp_path, names):
    project.jobs("a: {run: 'true'}")
    files = [project.write(f"docs/{name}", "") for name in names] + [project.write(".tox/py/pyvenv.cfg", "")]
    assert "cannot be the cache folder" in project.lanes("caches", "restore", tmp_path, expect=2).output
    assert "cannot be the cache folder" in project.lanes("caches", "restore", "docs", expect=2).output
    assert "cannot be the cache folder" in project.lanes("caches", "save", "docs", "--run", "run", expect=2).output
    assert all(file.exists() for file in files)


@pytest.mark.parametrize(
    ("variables", "files", "is_private"),
    [
        ({"PIP_INDEX_URL": "https://pypi.org/simple", "PIP_FIND_LINKS": "/wheels", "PIP_NO_INDEX": "1"}, {}, False),
        ({"PIP_EXTRA_INDEX_URL": "https://pypi.org/simple https://packages.invalid"}, {}, True),
        ({"UV_INDEX": "own=https://packages.invalid"}, {}, True),
        ({}, {"pip.conf": "[install]\nindex-url = https://packages.invalid"}, True),
        ({}, {".config/uv/uv.toml": 'index-url = "https://packages.invalid"'}, True),
        ({}, {".netrc": ""}, True),
    ],
)
def test_a_private_index_is_found_in_variables_and_settings(project, variables, files, is_private):
    for name, content in files.items():
        project.write(name, content)
    config = str(project / "pip.conf") if "pip.conf" in files else "/dev/null"
    assert bool(private_index({"HOME": str(project.root), "PIP_CONFIG_FILE": config, **variables})) == is_private


def test_the_public_key_of_pythons_docker_images_is_no_credential():
    assert credential_names({"GPG_KEY": "7169605F62C751356D054A26A821E680E5FA6305"}) == []
    assert credential_names({"GPG_KEY": SECRET}) == ["GPG_KEY"]
