"""Which of the project's files are in the key of the whole repository."""

import os
import shutil
import sys

import pytest

from tests.cache.support import notes, rerun, warm
from tests.support import Project, tool

pytestmark = pytest.mark.usefixtures("unobserved")

ONE_JOB = "a: {run: 'true', cache: true}"


def miss_after(project, *edits, **options):
    """Write new content to each file, and return the names that the miss gives."""
    for name in edits:
        project.write(name, os.urandom(4).hex())
    note = notes(project.run(expect=0, **options)).removeprefix("cache miss: ")
    return sorted(phrase.removesuffix(" changed").removesuffix(" is new") for phrase in note.split(", ") if phrase)


@pytest.mark.parametrize("in_git", [True, False])
def test_every_file_counts_unless_it_is_ignored(bare, in_git):
    bare.jobs(ONE_JOB)
    bare.write(".gitignore", "*.log\nbuild/\n")
    bare.write("docs/.gitignore", "site")
    bare.write("README", "")
    if in_git:
        bare.commit()
    warm(bare)
    assert miss_after(bare, "debug.log", "build/x", "docs/site/index.html") == []
    assert miss_after(bare, "README", "docs/new.md", ".hidden") == [".hidden", "README", "docs/new.md"]


def test_the_whole_repository_counts_with_submodules_and_tracked_files_that_are_ignored(bare, new_project):
    library = new_project("library")
    library.write("code.c", "")
    library.write(".gitignore", "*.o")
    library.commit()
    bare.write(".gitignore", "*.dat")
    bare.write("shared/table.dat", "")
    bare.write(".hypothesis/example", "")
    bare.write("app/lanes.yaml", "lanes: {main: {jobs: {a: {run: 'true', cache: true}}}}")
    bare.commit()
    bare.git("add", "--force", "shared/table.dat")
    for name in ("vendor/lib", "vendor/never-cloned"):
        bare.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.root, name)
    bare.commit()
    bare.git("submodule", "--quiet", "deinit", "vendor/never-cloned")
    app = Project(bare / "app")
    app.start = lambda *args, **options: bare.start(*args, "--out", app / "out", cwd=app.root, **options)
    warm(app)
    assert miss_after(app, "../vendor/lib/code.o", "../shared/other.dat") == []
    edits = ["../.hypothesis/example", "../shared/table.dat", "../vendor/lib/code.c", "../vendor/lib/new.c", "own"]
    assert miss_after(app, *edits) == edits


def test_a_commit_alone_is_a_miss_only_for_a_job_that_uses_git(bare):
    bare.jobs(f"{ONE_JOB}\ndescribe: {{run: git log -1, cache: true}}")
    bare.commit()
    bare.write("new", "")
    warm(bare)
    bare.commit()
    run = bare.run(expect=0)
    assert rerun(run) == ["describe"]
    assert "git's history changed" in notes(run, "main/describe")


def test_a_tag_is_a_miss_for_a_script_that_runs_git_and_for_a_build_that_takes_its_version_from_git(bare):
    bare.write("pyproject.toml", '[build-system]\nrequires = ["setuptools-scm"]')
    bare.write("check.py", "import subprocess; subprocess.run(['git', 'tag'])")
    bare.write("setup.py", "")
    bare.jobs(f"{ONE_JOB}\nscript: {{run: python check.py, cache: true}}\nbuild: {{run: python setup.py, cache: true}}")
    bare.commit()
    warm(bare)
    bare.git("tag", "v2")
    assert rerun(bare.run(expect=0)) == ["build", "script"]


def test_a_project_in_a_folder_that_its_repository_ignores_counts(bare):
    Project(bare.root.parent).write(".gitignore", "project/")
    Project(bare.root.parent).commit()
    bare.jobs(ONE_JOB)
    warm(bare)
    assert miss_after(bare, "data") == ["data"]


def test_a_link_counts_with_what_it_leads_to(bare):
    bare.jobs(ONE_JOB)
    bare.write(".gitignore", "generated")
    for name in ("../outside/file", "../outside/folder/inner", "generated/data", "../a/x", "../b/x"):
        bare.write(name, "")
    (bare / "../current").symlink_to("a")
    links = {"file": "../outside/file", "folder": "../outside/folder", "made": "generated", "chosen": "../current"}
    for name, target in (links | {"loop": ".", "self": "self", "dangling": "nowhere"}).items():
        (bare / name).symlink_to(target)
    os.mkfifo(bare / "../outside/folder/pipe")
    bare.commit()
    warm(bare)
    edits = ("../outside/file", "../outside/folder/inner", "generated/data")
    assert miss_after(bare, *edits) == ["file", "folder/inner", "made/data"]
    (bare / "../current").unlink()
    (bare / "../current").symlink_to("b")
    assert miss_after(bare) == ["chosen"]


def test_a_link_to_a_folder_above_the_project_keeps_a_job_from_being_cached(bare):
    bare.jobs(ONE_JOB)
    (bare / "up").symlink_to("..")
    run = bare.run(expect=0)
    assert "not cached: the link up leads to a folder that holds the project" in notes(run)
    assert rerun(bare.run(expect=0)) == ["a"]


def test_ignored_files_count_where_a_job_plainly_reads_them(bare):
    bare.write(".gitignore", "conftest.py\n.env\nlocal/\nsrc/proto/\nnode_modules/\n*.dat\ndeep/")
    bare.write("src/app.py", "")
    bare.write("check.sh", "# pytest\ntrue local/named-by-script.dat")
    bare.jobs("a: {run: 'true pytest local/check.rb --table=local/table.dat; sh check.sh', cache: true, inputs: x.dat}")
    bare.write("x.dat", "")
    bare.commit()
    warm(bare)
    assert miss_after(bare, "local/other.dat", "y.dat", "node_modules/left-pad/index.js") == []
    found_by_tools = [".env", "conftest.py", "deep/er/test_a.py", "node_modules/.package-lock.json", "src/proto/a.py"]
    assert miss_after(bare, *found_by_tools) == found_by_tools
    assert miss_after(bare, "local/check.rb", "x.dat") == ["local/check.rb", "x.dat"]
    named = ["local/named-by-script.dat", "local/table.dat"]
    assert miss_after(bare, *named) == named


def test_ignored_data_counts_where_a_wildcard_a_folder_or_a_variable_names_it(bare):
    bare.write(".gitignore", "*.csv\ndownloads\nlogs")
    bare.write("downloads/a", "")
    bare.write("../settings.ini", "")
    bare.jobs("a: {run: 'true data/*.csv downloads; mkdir -p logs; echo > logs/a', cache: true}")
    env = {"SETTINGS": bare.root.parent / "settings.ini"}
    warm(bare, env=env)
    assert miss_after(bare, "other/a.csv", "logs/b", env=env) == []
    assert miss_after(bare, "data/a.csv", "downloads/deep/b", env=env) == ["data/a.csv", "downloads/deep/b"]
    assert miss_after(bare, "../settings.ini", env=env) == ["../settings.ini"]


def test_a_named_file_that_changes_while_the_job_runs_is_taken_for_its_output_only_the_second_time(bare):
    bare.write(".gitignore", "*.log")
    bare.write("old.log", "")
    bare.jobs("a: {run: cp /dev/null new.log; date +%N | dd of=old.log, cache: true}")
    assert "not cached: old.log changed while the job ran" in notes(bare.run(expect=0))
    warm(bare)


def test_tool_caches_and_the_declared_outputs_of_any_job_are_no_inputs(bare):
    written = ".coverage .coverage.host.1 a.egg-info/PKG-INFO .hypothesis/x src/__pycache__/a.pyc .tox/log"
    bare.write("src/a.py", "")
    bare.write("litter", written)
    bare.write("litter.sh", "for x in $(cat litter); do mkdir -p $(dirname $x); echo $$ > $x; done; touch tmp; rm tmp")
    bare.jobs(
        """
        a: {run: sh litter.sh, cache: true}
        b: {run: sh litter.sh; echo '<testsuite><testcase name="t"/></testsuite>' > b.xml, cache: true, junit: b.xml}
        build: {run: mkdir -p dist; date +%N > dist/wheel, artifacts: dist, opt_in: true}
        """,
        top="publish: {to: published}",
    )
    bare.run("main/a", "main/b", "-j1", "--out", "first", expect=0)
    bare.run("main/build", expect=0)
    assert rerun(bare.run("main/a", "main/b", "--out", "second", expect=0)) == []


def test_a_wide_glob_of_artifacts_hides_no_source_and_no_tracked_file(bare):
    bare.jobs(f"{ONE_JOB}\nother: {{run: 'true', artifacts: '**', opt_in: true}}")
    bare.write("tracked.txt", "")
    bare.commit()
    warm(bare, "main/a")
    assert miss_after(bare, "tracked.txt", "new.py") == ["new.py", "tracked.txt"]


def test_a_sandbox_depends_only_on_its_files(bare):
    bare.write("fixture/a", "")
    bare.jobs("a: {run: 'true README', cache: true, workspace: sandbox, files: fixture}")
    warm(bare)
    assert miss_after(bare, "README") == []
    assert miss_after(bare, "fixture/a") == ["fixture/a"]


def test_trusted_inputs_leave_the_other_files_out(bare):
    bare.write("src/plain/a.py", "")
    bare.write("../library/b.py", "")
    (bare / "src/vendor").symlink_to("../../library")
    bare.jobs("a: {run: 'true README', inputs: 'src/**/*.py', trust_inputs: true}")
    warm(bare)
    assert miss_after(bare, "README", "conftest.py", "src/notes.txt", "src/__pycache__/x.py") == []
    assert miss_after(bare, "../library/b.py") == ["src/vendor/b.py"]


def test_a_fixture_that_looks_like_a_run_folder_counts(bare):
    bare.jobs(ONE_JOB)
    for name in ("fixture/jobs/log", "fixture/junit.xml", "fixture/result.json"):
        bare.write(name, "")
    warm(bare)
    assert miss_after(bare, "fixture/jobs/log") == ["fixture/jobs/log"]


@pytest.mark.skipif(sys.platform != "linux", reason="only inotify tells of a file that came and went")
def test_a_source_file_that_came_and_went_while_the_job_ran_keeps_its_pass_out(bare):
    bare.jobs("a: {run: touch conftest.py; rm conftest.py, cache: true}")
    assert "not cached: conftest.py changed while the job ran" in notes(bare.run(expect=0))


def test_without_git_on_the_path_nothing_is_ignored(bare):
    (bare / "../bin").mkdir()
    shutil.copy(tool("true"), bare / "../bin/true")
    bare.jobs("a: {run: ['true'], cache: true}")
    bare.write(".gitignore", "*.log")
    env = {"PATH": bare / "../bin"}
    warm(bare, env=env)
    assert miss_after(bare, "a.log", env=env) == ["a.log"]


def test_a_broken_repository_changes_no_verdict(bare):
    bare.jobs(ONE_JOB)
    bare.commit()
    bare.write(".git/index", "damaged")
    assert "not cached: the project's files cannot be listed" in notes(bare.run(expect=0))


def test_ignored_settings_and_translations_count_and_so_does_an_empty_folder_that_is_named(bare):
    bare.write(".gitignore", "config.yaml\n*.mo")
    bare.write("pkg/__init__.py", "")
    (bare / "spool").mkdir()
    bare.jobs("a: {run: test -d spool, cache: true}")
    warm(bare)
    assert miss_after(bare, "config.yaml", "pkg/de.mo") == ["config.yaml", "pkg/de.mo"]
    (bare / "spool").rmdir()
    assert "spool/ is gone" in notes(bare.run(expect=1))
