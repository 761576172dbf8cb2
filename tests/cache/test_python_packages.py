"""The installed Python packages are in the key."""

import json
import os
import shutil
import zipfile

from tests.cache.support import make_environment, notes, rerun, warm
from tests.support import tool


def test_an_edit_in_the_environment_of_any_python_that_a_job_reaches_is_a_miss(bare, bare_path):
    ways = {
        "path": "{run: sh -c 'pyth''on -c \"import dep\"', env: {PATH: '%s/bin:/usr/bin:/bin'}}",
        "named": "{run: [%s/bin/python, -c, import dep]}",
        "shebang": "{run: [%s/bin/tool]}",
        "activated": "{run: . %s/bin/activate; python -c 'import dep'}",
        "prepended": "{run: 'PATH=%s/bin:$PATH python -c \"import dep\"'}",
        "script": "{run: ./check %.0s}",
        "shim": "{run: [python, -c, import dep], env: {PATH: '%s/shims:/usr/bin:/bin'}}",
    }
    sites = {}
    for name in ways:
        sites[name] = make_environment(bare / f"../{name}")
        (sites[name] / "dep").mkdir()
        (sites[name] / "dep/__init__.py").write_text("pass")
    outside = bare.root.parent
    bare.write("../shebang/bin/tool", f"#!{outside}/shebang/bin/python\nimport dep", executable=True)
    bare.write("check", f"#!/bin/sh\n{outside}/script/bin/python -c 'import dep'", executable=True)
    bare.write("../shim/shims/python", f'#!/bin/sh\nexec {outside}/shim/bin/python "$@"', executable=True)
    jobs = "".join(f"{name}: {way % (outside / name)}\n" for name, way in ways.items())
    bare.jobs(jobs, top="defaults: {cache: true}")
    warm(bare)
    for site in sites.values():
        (site / "dep/__init__.py").write_text("raise SystemExit(1)")
    run = bare.run(expect=1)
    assert set(run.outcomes.values()) == {"failed"}
    assert {notes(run, job) for job in run.outcomes} == {"cache miss: the installed dep changed"}


def test_a_virtual_environment_in_the_project_counts_by_its_packages_whether_or_not_it_is_ignored(bare, unobserved):
    sites = {name: make_environment(bare / name) for name in (".venv", "ignored", "unignored")}
    bare.write(".gitignore", ".venv\nignored")
    bare.jobs("a: {run: 'true', cache: true}")
    warm(bare)
    for name, site in sites.items():
        (site / f"in-{name}.py").touch()
        (site / "__pycache__").mkdir()
        (site / "__pycache__/x.pyc").touch()
    expected = ", ".join(f"the installed in-{name}.py is new" for name in sites)
    assert notes(bare.run(expect=0)) == f"cache miss: {expected}"


def test_a_fresh_install_of_the_same_files_is_a_hit(bare):
    def install(moment):
        site = make_environment(bare / ".venv")
        for name, content in {
            "app.py": "",
            "app-1.dist-info/uv_cache.json": moment,
            "app-1.dist-info/RECORD": moment,
        }.items():
            bare.write(site / name, content)

    bare.jobs("a: {run: 'true', cache: true}")
    install("Monday")
    bare.run(expect=0)
    shutil.rmtree(bare / ".venv")
    install("Tuesday")
    assert rerun(bare.run(expect=0)) == []


def test_code_that_python_imports_from_outside_the_project_counts(bare, unobserved):
    site = make_environment(bare / ".venv")
    outside = bare.root.parent
    (site / "editable.pth").write_text(f"{outside}/by-pth\n")
    origin = {"url": (outside / "by hook").as_uri(), "dir_info": {"editable": True}}
    (site / "hooked-1.dist-info").mkdir()
    (site / "hooked-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    modules = [
        "../by hook/a.py",
        "../by-command/a.py",
        "../by-pth/a.py",
        "../by-variable/a.py",
        "../modules.zip",
        "build/lib/a.py",
    ]
    for name in modules:
        bare.write(name, "")
    bare.write(".gitignore", "build")
    bare.write("../by-pth/.gitignore", "*.log")
    bare.jobs("a: {run: 'PYTHONPATH=../by-command:$PYTHONPATH true', cache: true}")
    env = {"PYTHONPATH": f"{outside}/by-variable:{outside}/modules.zip:build/lib:."}
    warm(bare, env=env)
    bare.write("../by-pth/debug.log", "")
    for edited in (modules[:3], modules[3:]):
        for name in edited:
            bare.write(name, "# edited")
        assert notes(bare.run(expect=0, env=env)) == "cache miss: " + ", ".join(f"{name} changed" for name in edited)


def test_a_sandbox_depends_on_what_it_can_import_from_the_checkout(bare):
    site = make_environment(bare / "../env")
    (site / "editable.pth").write_text(f"{bare / 'src'}\n")
    bare.write("src/app.py", "")
    python = bare.root.parent / "env/bin/python"
    bare.jobs(f"a: {{run: [{python}, -c, import app], cache: true, workspace: sandbox}}")
    warm(bare)
    bare.write("src/app.py", "raise SystemExit(1)")
    assert notes(bare.run(expect=1)) == "cache miss: src/app.py changed"


def test_an_install_for_a_python_that_is_merely_on_the_path_is_a_miss(bare, bare_path):
    site = make_environment(bare / "../other")
    bare.jobs("a: {run: 'true', cache: true}")
    env = {"PATH": f"{bare_path}:{bare.root.parent}/other/bin"}
    warm(bare, env=env)
    (site / "dep-2.0.dist-info").mkdir()
    assert notes(bare.run(expect=0, env=env)) == f"cache miss: the set of packages in {site.resolve()} changed"


def test_the_first_uv_run_is_stored_with_the_environment_that_it_made(bare, bare_path):
    env = {"PATH": f"{bare_path}:{os.path.dirname(tool('uv'))}", "UV_OFFLINE": "1", "UV_CACHE_DIR": bare / "../uv"}
    bare.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'")
    bare.lanes("lock", program=[tool("uv")], env=env, expect=0)
    bare.write("check.py", "import importlib.util, sys; sys.exit(bool(importlib.util.find_spec('dep')))")
    bare.jobs("a: {run: [uv, run, python, check.py], cache: true}")
    warm(bare, env=env)
    for site in [*bare.root.glob(".venv/lib/*/site-packages"), *bare.root.glob(".lanes/**/site-packages")]:
        (site / "dep.py").touch()
    assert bare.run(expect=1, env=env).outcomes == {"main/a": "failed"}


def test_a_nox_session_with_an_environment_misses_when_that_changes_and_after_a_day(project):
    project.write(
        "noxfile.py", "import nox\n@nox.session(venv_backend='uv', reuse_venv=True)\ndef check(session): pass"
    )
    tool("uv")
    project.jobs("a: {nox: check, cache: true}")
    warm(project)
    [site] = project.root.glob(".nox/.lanes/envs/*/*/*/lib/*/site-packages")
    (site / "dep-1.dist-info").mkdir()
    (site / "dep.py").write_text("V = 1")
    assert "cache miss: the set of packages in .nox/.lanes/envs/" in notes(project.run(expect=0))
    (site / "dep.py").write_text("V = 2")
    assert "cache miss: the set of packages in .nox/.lanes/envs/" in notes(project.run(expect=0))

    [entry] = (project / ".lanes/verdicts").rglob("*.zip")
    with zipfile.ZipFile(entry) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    stored = json.loads(files["pass.json"])
    files["pass.json"] = json.dumps(stored | {"expires": stored["expires"] - 24 * 60 * 60})
    with zipfile.ZipFile(entry, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    run = project.run(expect=0)
    assert (rerun(run), "more than a day old" in notes(run)) == (["a"], True)
