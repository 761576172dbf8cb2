"""Real build backends, on projects in which Lanes has run."""

import importlib.util
import subprocess
import sys
import tarfile

import pytest

from lanes.preflight.build_backends import missing_rules
from tests.support import Project, unavailable

BACKENDS = {"hatchling": "hatchling.build", "setuptools": "setuptools.build_meta"}
BUILD = "import importlib, sys; importlib.import_module(sys.argv[1]).build_sdist(sys.argv[2])"


def python_project(project, backend="hatchling", settings=""):
    if not importlib.util.find_spec(backend):
        unavailable(f"{backend} is not installed")
    project.write("src/demo/__init__.py", "")
    project.write("build.py", BUILD)
    project.write(
        "pyproject.toml",
        f'[project]\nname = "demo"\nversion = "1"\n'
        f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n{settings}',
    )
    project.jobs("hello: {run: echo a private line}")


def sdist_files(project, backend="hatchling"):
    subprocess.run(
        [sys.executable, "build.py", BACKENDS[backend], "dist"], cwd=project.root, check=True, capture_output=True
    )
    with tarfile.open(project / "dist/demo-1.tar.gz") as tar:
        return {name.partition("/")[2] for name in tar.getnames()}


def logs_in_sdist(project, backend="hatchling"):
    files = sdist_files(project, backend)
    assert "src/demo/__init__.py" in files
    return [name for name in files if ".lanes" in name or name.endswith(("output.log", "report.html"))]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b".lanes/\n"),
        (b"dist/", b"dist/\n.lanes/\n"),
        (b"\xef\xbb\xbfa\r\ndist/\r\n", b"\xef\xbb\xbfa\r\ndist/\r\n.lanes/\r\n"),
        (b"\xef\xbb\xbf.lanes/\n", b"\xef\xbb\xbf.lanes/\n.lanes/\n"),  # hatchling does not see the first rule
        (b".*\n!.lanes\n", b".*\n!.lanes\n.lanes/\n"),
    ],
)
def test_a_run_adds_the_rule_once_and_says_so(project, before, after):
    python_project(project)
    if before:
        project.write(".gitignore", before)
    assert "Added `.lanes/` to .gitignore, because hatchling" in project.run(expect=0).stderr
    assert (project / ".gitignore").read_bytes() == after
    assert list(missing_rules(project.root, project / ".lanes")) == []
    assert logs_in_sdist(project) == []


def test_init_adds_the_rule(project):
    python_project(project)
    (project / "lanes.yaml").unlink()
    project.write("tests/test_it.py", "def test_it(): pass")
    project.lanes("init", expect=0)
    assert (project / ".gitignore").read_text() == ".lanes/\n"


@pytest.mark.parametrize("in_git", [True, False])
def test_the_rules_of_an_ignore_file_above_the_project_stay_in_force(project, in_git):
    inner = Project(project / "packages/demo")
    python_project(inner)
    project.write(".gitignore", ".env\n")
    inner.write(".env", "private")
    if in_git:
        project.commit()
    inner.run("--out", "results", expect=0)
    assert logs_in_sdist(inner) == []
    assert ".env" not in sdist_files(inner)
    assert ((project / ".gitignore").read_text() == ".env\n") != in_git
    inner.close()


def test_a_python_project_above_the_lanes_project_is_protected(project):
    python_project(project)
    inner = Project(project / "ci")
    inner.jobs("hello: {run: echo a private line}")
    project.commit()
    inner.run(expect=0)
    assert logs_in_sdist(project) == []
    inner.close()


@pytest.mark.parametrize(("backend", "manifest"), [("hatchling", ""), ("setuptools", "graft .")])
def test_an_out_folder_in_the_project_is_kept_out_too(project, backend, manifest):
    python_project(project, backend)
    project.write("MANIFEST.in", manifest)
    project.run("--out", "my [ci] runs/#1", expect=0)
    assert "Added" not in project.run("--out", "my [ci] runs/#1", expect=0).output
    assert logs_in_sdist(project, backend) == []


def test_a_mistaken_out_folder_is_not_ignored(project):
    python_project(project)
    project.run("--out", "src", expect=2)
    assert "src" not in (project / ".gitignore").read_text()


@pytest.mark.parametrize(
    ("backend", "settings", "files", "packs"),
    [
        ("hatchling", "", {}, True),
        ("hatchling", "", {".gitignore": "/.lanes"}, False),
        ("hatchling", "", {".gitignore": ".*/"}, False),
        ("hatchling", "", {".gitignore": "**/.lanes/**"}, False),
        ("hatchling", "", {".gitignore": "# .lanes/\ndocs/.lanes/"}, True),
        ("hatchling", "", {".gitignore": ".lanes/\ntest_a_rule_*/"}, True),  # it matches a folder above the project
        ("hatchling", "", {".gitignore": ".lanes/\nproject/"}, False),
        ("hatchling", "", {".gitignore": ".lanes/\nproject"}, True),
        ("hatchling", "[tool.hatch.build]\nignore-vcs = true", {".gitignore": ".lanes/"}, True),
        ("hatchling", "[tool.hatch.build.targets.sdist]\nexclude = ['.lanes']", {}, False),
        ("hatchling", "[tool.hatch.build.targets.sdist]\ninclude = ['/src', 'docs/*.md']", {}, False),
        ("hatchling", "[tool.hatch.build.targets.sdist]\ninclude = ['/src', 'tests']", {}, True),
        ("hatchling", "[tool.hatch.build.targets.sdist]\nonly-include = ['src']", {}, False),
        ("hatchling", "[tool.hatch.build.targets.wheel]\npackages = ['src/demo']", {}, True),
        ("setuptools", "", {}, False),
        ("setuptools", "", {"MANIFEST.in": "graft tests\nrecursive-include src *.txt"}, False),
        ("setuptools", "", {"MANIFEST.in": "global-include *.txt"}, True),
        ("setuptools", "", {"MANIFEST.in": "recursive-include * *.txt"}, True),
        ("setuptools", "", {"MANIFEST.in": "graft .\nprune .lanes"}, False),
        ("setuptools", "", {"MANIFEST.in": "prune .lanes\ngraft ."}, True),
    ],
)
def test_a_rule_is_missing_exactly_where_the_backend_packs_the_folder(project, backend, settings, files, packs):
    python_project(project, backend, settings)
    for name, text in {".lanes/.gitignore": "*", ".lanes/envs/tests/data.txt": "", **files}.items():
        project.write(name, text)
    assert bool(list(missing_rules(project.root, project / ".lanes"))) == packs
    assert bool(logs_in_sdist(project, backend)) == packs


def test_a_rule_that_would_void_all_of_hatchlings_rules_is_not_added(project):
    python_project(project)
    project.write(".gitignore", ".lanes/\n")
    top_folder = project.root.parts[1]
    assert f"Add `/{top_folder}/`" in project.run("--out", top_folder, expect=0).stderr
    assert (project / ".gitignore").read_text() == ".lanes/\n"


def test_on_ci_nothing_is_edited_and_each_job_that_packs_the_logs_is_an_error(project):
    python_project(project)
    project.jobs(
        """
        declared: {run: [python, build.py, hatchling.build, a], artifacts: a/*}
        usual: {run: [python, build.py, hatchling.build, dist]}
        elsewhere: {run: [python, build.py, hatchling.build, build/sdist]}
        no-sdist: {run: 'sleep 0.1; tar -czf dist/logs-1.tar.gz .lanes/.gitignore .lanes/latest'}
        """
    )
    project.commit()
    run = project.run("-j1", expect=1, env={"CI": "true"})
    assert not (project / ".gitignore").exists()
    assert "Add `.lanes/` to .gitignore" in run.stderr
    for job in ("declared", "usual", "elsewhere"):
        assert run.outcomes[f"main/{job}"] == "error"
        assert "demo-1.tar.gz holds .lanes/" in run.job(f"main/{job}")["reason"]
    assert project.run("main/no-sdist", env={"CI": "true"}).code == 0


@pytest.mark.parametrize(("forced", "arguments"), [(".lanes/runs", []), ("out", ["--out", "out"])])
def test_an_sdist_that_holds_logs_in_spite_of_the_rule_is_an_error_off_ci_too(project, forced, arguments):
    python_project(project, settings=f"[tool.hatch.build.force-include]\n'{forced}' = '{forced}'")
    project.jobs("build: {run: [python, build.py, hatchling.build, dist]}")
    reason = project.run(*arguments, expect=1).job("main/build")["reason"]
    assert f"dist/demo-1.tar.gz holds {forced.split('/')[0]}/" in reason


def test_a_clean_sdist_passes_in_the_run_that_adds_the_rule(project):
    python_project(project)
    project.jobs("build: {run: [python, build.py, hatchling.build, dist], artifacts: dist/*}")
    project.commit()
    project.run("--out", "out", expect=0)


def test_shards_that_each_added_a_rule_still_merge_but_not_after_another_edit(project):
    python_project(project)
    project.jobs("a: {run: 'true'}\nb: {run: 'true'}")
    project.write(".gitignore", "dist/")
    project.commit()
    for shard in (1, 2):
        project.run("--shard", f"{shard}/2", "--out", f"parts/{shard}", expect=0)
    project.lanes("merge", "parts", "--out", "whole", expect=0)
    assert logs_in_sdist(project) == []
    project.write(".gitignore", (project / ".gitignore").read_text() + "/src/\n")
    project.run("--shard", "2/2", "--out", "parts/2", expect=0)
    assert "different uncommitted changes" in project.lanes("merge", "parts", "--out", "whole", expect=1).output


def test_a_rule_for_a_toml_file_can_be_pasted_and_says_why(project):
    python_project(project, settings="[tool.hatch.build]\nignore-vcs = true\n")
    said = project.run(expect=0).stderr
    assert 'Add `exclude = [".lanes/"]` to [tool.hatch.build.targets.sdist] in pyproject.toml, because' in said
    assert "does not use .gitignore when `ignore-vcs` is set." in said


def test_hatchlings_artifacts_are_named_until_they_leave_the_logs_out(project):
    project.write(".gitignore", ".lanes/\n")
    python_project(project, settings='[tool.hatch.build]\nartifacts = ["*.html"]\n')
    assert """Add `"!/.lanes/**"` to the end of hatchling's `artifacts`""" in project.run(expect=0).stderr
    assert logs_in_sdist(project)
    for patterns in ('"*.html", "!/.lanes/**"', '"/src/**/*.html"'):
        python_project(project, settings=f"[tool.hatch.build]\nartifacts = [{patterns}]\n")
        assert list(missing_rules(project.root, project / ".lanes")) == []
        assert logs_in_sdist(project) == []
