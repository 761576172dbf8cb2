import pytest

from lanes.config.load import load
from lanes.errors import UsageError
from lanes.plan.build import build
from lanes.plan.request import Request


def planned(project, *targets, environ=None, **request):
    return build(load(project.root), Request(targets=targets, **request), environ or {}).jobs


def test_a_job_brings_along_what_it_waits_for_across_lanes(project):
    project.write(
        "lanes.yaml",
        """
        lanes:
          main:
            jobs: {wheel: {run: x}, lint: {run: x}, other: {run: x}}
          compat:
            jobs: {old: {run: x, needs: main/wheel, after: main/lint}}
        """,
    )
    jobs = planned(project, "compat")
    assert list(jobs) == ["main/wheel", "main/lint", "compat/old"]
    assert jobs["main/wheel"].why == "compat/old waits for it"


@pytest.mark.parametrize(
    ("target", "hint"), [("mian", "'main'"), ("main/unti", "'main/unit'"), ("unit", "'main/unit'")]
)
def test_an_unknown_target_gets_the_nearest_name(project, target, hint):
    project.jobs("unit: {run: x}")
    with pytest.raises(UsageError, match=f"Did you mean {hint}"):
        planned(project, target)


MATRIX = """
    a:
      run: [x, "v${{ matrix.v }}"]
      timeout: ${{ matrix.v }}m
      matrix:
        v: [1, 2]
        db: [pg, lite]
        exclude: [{v: 1, db: lite}]
        include: [{v: 3, db: pg}, {v: 2, db: pg, extra: yes}]
      overrides:
        - {only: {db: lite}, retries: 2}
    """


def test_a_matrix_with_include_exclude_and_overrides(project):
    project.jobs(MATRIX)
    assert {
        id: (job.definition.run[1], job.definition.timeout, job.definition.retries)
        for id, job in planned(project).items()
    } == {
        "main/a[v=1,db=pg]": ("v1", 60, 0),
        "main/a[v=2,db=pg,extra=yes]": ("v2", 120, 0),
        "main/a[v=2,db=lite]": ("v2", 120, 2),
        "main/a[v=3,db=pg]": ("v3", 180, 0),
    }


@pytest.mark.parametrize(
    ("picks", "labels"),
    [
        ({"db": ("lite",)}, ["v=2,db=lite"]),
        ({"v": ("3",)}, ["v=3,db=pg"]),
        ({"v": ("9",)}, ["v=9,db=pg", "v=9,db=lite"]),
        ({"v": ("9",), "db": ("new",)}, ["v=9,db=new"]),
        ({"v": ("3",), "db": ("new",)}, ["v=3,db=new"]),
        ({"v": ("9",), "db": ("pg",), "extra": ("yes",)}, ["v=9,db=pg,extra=yes"]),
        ({"v": ("3", "9", "1")}, ["v=3,db=pg", "v=9,db=pg", "v=9,db=lite", "v=1,db=pg"]),
    ],
)
def test_matrix_picks_a_cell_or_tries_a_new_value(project, picks, labels):
    project.jobs(MATRIX)
    assert [job.label for job in planned(project, matrix=picks).values()] == labels


@pytest.mark.parametrize("picks", [{"vv": ("1",)}, {"v": ("1",), "db": ("lite",)}])
def test_a_pick_that_matches_nothing_is_refused(project, picks):
    project.jobs(MATRIX)
    with pytest.raises(UsageError, match="--matrix"):
        planned(project, matrix=picks)


def test_a_tried_value_needs_the_names_that_every_listed_cell_has(project):
    project.jobs("a: {run: x, matrix: {include: [{py: a, click: 8}, {py: b, click: 9}]}}")
    with pytest.raises(UsageError, match="--matrix py=VALUE"):
        planned(project, matrix={"click": ("10",)})
    assert list(planned(project, matrix={"click": ("10",), "py": ("b",)})) == ["main/a[py=b,click=10]"]


def test_a_picked_cell_that_no_patch_is_for_says_so(project):
    project.write("version", "0")
    project.jobs("a: {run: 'true', matrix: {v: [1]}, patches: [{file: version, find: 0, to: 1, only: {v: 1}}]}")
    assert "no patch is for this cell" in project.run("--matrix", "v=2", expect=0).stdout
    assert "no patch" not in project.run("--matrix", "v=1", expect=0).stdout


def test_a_cell_can_be_named_by_its_id(project):
    project.jobs(MATRIX)
    [job] = planned(project, "main/a[v=2,db=lite]").values()
    assert job.rerun == "lanes run main/a --matrix v=2 --matrix db=lite"


def test_a_from_command_runs_only_for_a_selected_job(project):
    project.jobs("""
        plain: {run: x}
        listed:
          run: x
          matrix: {v: {from: "touch asked; printf '1.0\\\\r\\\\n\\\\n2.0\\\\n'"}}
        broken: {run: x, matrix: {v: {from: "echo offline >&2; exit 3"}}}
        """)
    planned(project, "main/plain")
    assert not (project / "asked").exists()
    assert [job.label for job in planned(project, "main/listed").values()] == ["v=1.0", "v=2.0"]
    with pytest.raises(UsageError, match=r"(?s)lanes.yaml:8: job 'main/broken'.*offline"):
        planned(project, "main/broken")


def test_cells_pair_up_on_the_names_that_they_share(project):
    project.jobs("""
        build: {run: x, matrix: {py: [a, b]}}
        test: {run: x, needs: build, matrix: {py: [a, b], db: [pg]}}
        ship: {run: x, needs: build}
        """)
    jobs = planned(project)
    assert jobs["main/test[py=b,db=pg]"].needs == ("main/build[py=b]",)
    assert jobs["main/ship"].needs == ("main/build[py=a]", "main/build[py=b]")


@pytest.mark.parametrize(
    ("key", "target", "environ", "skipped_for"),
    [
        ("opt_in: true", "main", {}, "opt_in"),
        ("opt_in: true", "main/a", {}, None),
        ("opt_in: 0", "main", {}, None),
        ("opt_in: LIVE", "main", {"LIVE": "1"}, None),
        ("opt_in: LIVE", "main", {"LIVE": "0"}, "opt_in"),
        ("local_only: true", "main", {}, "local_only"),
        ("local_only: true", "main/a", {"CI": "false"}, None),
        ("local_only: true", "main/a", {"TEAMCITY_VERSION": "2025.07"}, "local_only"),
        ("os: [linux, macos]", "main", {}, None),
    ],
)
def test_when_a_job_is_left_out(project, key, target, environ, skipped_for):
    project.jobs(f"a: {{run: x, {key}}}")
    settled = planned(project, target, environ=environ)["main/a"].settled
    assert (settled and settled.skipped_for) == skipped_for


@pytest.mark.parametrize(("needs", "cause"), [("[linux, macos]", "os"), ("[linux, macos, live]", "need")])
def test_a_job_that_no_system_can_run_is_skipped_for_os(project, needs, cause):
    others = "linux: {run: x, os: linux}\nmacos: {run: x, os: macos}\nlive: {run: x, opt_in: true}"
    project.jobs(f"{others}\nship: {{run: x, needs: {needs}}}")
    assert planned(project)["main/ship"].settled.skipped_for == cause


def test_names_that_differ_only_in_unsafe_characters_or_case_get_distinct_folders(project):
    project.jobs(f"'a b': {{run: x}}\n'a/b': {{run: x}}\n'A-B': {{run: x}}\n'..': {{run: x}}\n{'x' * 300}: {{run: x}}")
    folders = [job.folder.lower() for job in planned(project).values()]
    assert len(set(folders)) == 5
    assert all(len(folder) < 100 and "/" not in folder and folder.startswith("main") for folder in folders)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("[pytest, -q]", ["pytest", "-q", "-k", "a b"]),
        ("pytest -q", "pytest -q -k 'a b'"),
        ("awk '{print $1; next}' list", "awk '{print $1; next}' list -k 'a b'"),
        ("echo \"it's\" $1 'x'", "set -- -k 'a b'; echo \"it's\" $1 'x'"),
        ("'pytest \"$@\" | tee log'", "set -- -k 'a b'; pytest \"$@\" | tee log"),
    ],
)
def test_arguments_reach_the_named_job_alone(project, run, expected):
    project.jobs(f"build: {{run: [make]}}\na:\n  needs: build\n  run: {run}")
    jobs = planned(project, "main/a", args=("-k", "a b"))
    assert (jobs["main/a"].definition.run, jobs["main/build"].definition.run) == (expected, ["make"])


@pytest.mark.parametrize(("target", "part"), [("main", "single job"), ("main/a", r"\$@")])
def test_arguments_with_no_clear_place_are_refused(project, target, part):
    project.jobs("a: {run: \"pytest | awk '{print $1}'\"}\nb: {run: x}")
    with pytest.raises(UsageError, match=part):
        planned(project, target, args=("-v",))


def test_a_cell_with_an_empty_value_can_be_run_again(project):
    project.jobs("a: {run: x, matrix: {flags: ['', -O]}}")
    assert planned(project)["main/a[flags=]"].rerun == "lanes run 'main/a[flags=]'"
    assert list(planned(project, "main/a[flags=]")) == ["main/a[flags=]"]


@pytest.mark.parametrize(("name", "quoted"), [("t(db='pg')", "\"main/t(db='pg')\""), ("'$", "'main/'\"'\"'$'")])
def test_a_rerun_command_is_quoted_as_a_person_would(project, name, quoted):
    project.jobs(f'"{name}": {{run: x}}')
    assert planned(project)[f"main/{name}"].rerun == f"lanes run {quoted}"


def test_two_cells_with_one_label_are_refused_not_fused(project):
    project.jobs("a: {run: x, matrix: {p: ['1', '1,q=2'], q: ['3', '2,q=3']}}")
    with pytest.raises(UsageError, match="both be called"):
        planned(project)


def test_two_large_matrices_pair_up(project):
    matrix = f"{{p: {list(range(100))}, q: {list(range(50))}}}"
    project.jobs(f"a: {{run: x, matrix: {matrix}}}\nb: {{run: x, needs: a, matrix: {matrix}}}")
    assert planned(project)["main/b[p=7,q=9]"].needs == ("main/a[p=7,q=9]",)


def test_too_many_cells_in_all_are_refused_before_any_is_made(project):
    matrix = f"{{p: {list(range(300))}, q: {list(range(300))}}}"
    project.jobs(f"a: {{matrix: {matrix}}}\nb: {{matrix: {matrix}}}")  # a cell would be refused for its lack of `run`
    with pytest.raises(UsageError, match=r"lanes.yaml:5: job 'main/b'.*100,000"):
        planned(project)


def test_failed_can_be_narrowed_to_a_cell(project):
    project.jobs("a: {run: 'false', matrix: {v: [1, 2]}}")
    earlier = project.run(expect=1).folder
    assert list(planned(project, failed_in=earlier, matrix={"v": ("2",)})) == ["main/a[v=2]"]
    assert list(planned(project, "main/a[v=1]", failed_in=earlier)) == ["main/a[v=1]"]


def test_failed_runs_whole_cells_of_a_matrix_that_has_gained_a_name(project):
    project.write("test_it.py", "def test_it(): assert False")
    project.jobs("a: {run: [pytest], suite: pytest, matrix: {v: [1]}}")
    project.run(expect=1)
    project.jobs("a: {run: [pytest], suite: pytest, matrix: {v: [1, 2], db: [pg, lite]}}")
    run = project.run("--failed", expect=1)
    assert run.outcomes == {"main/a[v=1,db=pg]": "failed", "main/a[v=1,db=lite]": "failed"}
