import random
import textwrap

import pytest

from lanes.config.load import load
from lanes.errors import UsageError
from lanes.plan.build import build
from lanes.plan.request import Request


def jobs_of(project):
    return {id: job.definition for id, job in build(load(project.root), Request(), {}).jobs.items()}


def refusal(project):
    with pytest.raises(UsageError) as error:
        jobs_of(project)
    return str(error.value)


def test_text_stays_as_typed(project):
    project.jobs("a: {run: [echo, 3.10, no, 010, 1e3, 12:00, ~], env: {A: 3.10, B: no, C: 010, D: null, E: }}")
    job = jobs_of(project)["main/a"]
    assert job.run == ["echo", "3.10", "no", "010", "1e3", "12:00", "~"]
    assert job.env == {"A": "3.10", "B": "no", "C": "010", "D": "null", "E": ""}


def test_two_stars_at_the_start_of_a_name_cross_folders(project):
    project.jobs("a: {run: x, artifacts: ['src/**.py', '**/*.c', 'dist/**']}")
    assert jobs_of(project)["main/a"].artifacts.paths == ("src/**/*.py", "**/*.c", "dist/**")


def test_an_empty_nox_key_needs_no_noxfile(project):
    project.jobs("a: {run: x, nox: null}")
    assert jobs_of(project)["main/a"].nox is None


def test_defaults_anchors_and_merge_keys_layer_in_order(project):
    project.write(
        "lanes.yaml",
        """
        defaults: {timeout: 5m, env: {A: top, B: top}, retries: 1}
        lanes:
          main:
            defaults: {env: {B: lane}, retries: 2}
            jobs:
              one: &one {run: first, locks: db, serial: true}
              two: &two {run: second, locks: [net]}
              both: {<<: [*one, *two], serial: false, env: {C: job}}
        """,
    )
    job = jobs_of(project)["main/both"]
    assert (job.run, job.locks, job.serial, job.timeout, job.retries) == ("first", ("db",), False, 300, 2)
    assert job.env == {"A": "top", "B": "lane", "C": "job"}


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 90), ("1.5s", 1.5), ("10M", 600), ("1h30m", 5400), ("2 minutes", 120), ("250ms", 0.25)],
)
def test_durations(project, typed, seconds):
    project.jobs(f"a: {{run: x, timeout: {typed}}}")
    assert jobs_of(project)["main/a"].timeout == seconds


@pytest.mark.parametrize(
    ("typed", "steps"),
    [
        ("make a", ("make a",)),
        ("[make, a b]", (["make", "a b"],)),
        ("[make a, make b]", ("make a", "make b")),
        ("[[make, a], make b]", (["make", "a"], "make b")),
        ("[]", ()),
    ],
)
def test_a_hook_is_one_command_or_several(project, typed, steps):
    project.jobs(f"a: {{run: x, setup: {typed}}}")
    assert jobs_of(project)["main/a"].setup == steps


@pytest.mark.parametrize(
    ("jobs", "line", "parts"),
    [
        ("a:\n  run: x\n  timout: 5m", 6, ["unknown key 'timout'", "Did you mean 'timeout'?"]),
        ("a:\n  run: x\n  Timeout: 5m", 6, ["Did you mean 'timeout'?"]),
        ("a:\n  run: x\n  run: y", 6, ["'run' is repeated", "line 5"]),
        ("a: {run: x}\na: {run: y}", 5, ["'a' is repeated"]),
        ("a:\n  run: x\n  timeout: soon", 6, ["'timeout' must be a duration", "'soon'"]),
        ("a:\n  run: x\n  timeout: 0", 6, ["above zero"]),
        ("a:\n  run: x\n  timeout: -5s", 6, ["must be a duration"]),
        ("a:\n  run: x\n  retries: -1", 6, ["whole number"]),
        ("a:\n  run: x\n  serial: maybe", 6, ["true or false"]),
        ("a:\n  run: x\n  os: linx", 6, ["Did you mean 'linux'?"]),
        ("a:\n  run: x\n  env: [A]", 6, ["'env' must be a mapping, not a list"]),
        ("a:\n  run: x\n  junit: ../r.xml", 6, ["inside the project"]),
        ("a:\n  run: x\n  artifacts: /etc/*", 6, ["inside the project"]),
        ("a:\n  run: x\n  artifacts: [dist, '!dist/key']", 6, ["cannot leave any out"]),
        ("a:\n  run: x\n  artifacts: 'dist/*.{whl,gz}'", 6, ["list each"]),
        ("a:\n  run: x\n  junit: $OUT/r.xml", 6, ["not expanded"]),
        ("a:\n  run: x\n  patches: {file: f, regex: '(', to: x}", 6, ["job 'main/a': ", "the regex for f "]),
        ("a:\n  matrix: {v: [1]}\n  run: [x, '${{ matrix.v || 2 }}']", 6, ["has no value here"]),
        ("a: {run: x, needs: café}\ncafe\u0301: {run: x}", 4, ["accents are encoded differently"]),
        ("a:\n  run: x\n  cwd: /tmp", 6, ["relative path"]),
        ("a:\n  run: x\n  setup: {invok: t}", 6, ["Did you mean 'invoke'?"]),
        ("a:\n  run: x\n  suite: pytst", 6, ["Did you mean 'pytest'?"]),
        ("a:\n  run: x\n  needs: biuld\nbuild: {run: y}", 6, ["'biuld'", "Did you mean 'build'?"]),
        ("a: {run: x, needs: b}\nb: {run: x, after: a}", 4, ["cycle: main/a -> main/b -> main/a"]),
        ("a: {run: x, needs: a}", 4, ["cycle"]),
        ("a: {timeout: 5m}", 4, ["nothing to do"]),
        ("a:", 4, ["nothing to do"]),
        ("a: make test", 4, ["{run: COMMAND}"]),
        ("a: {run: []}", 4, ["'run' is empty"]),
        ("a: {run: ' '}", 4, ["'run' is empty"]),
        ("a: {run: x, nox: y}", 4, ["no noxfile.py"]),
        ("a: {run: x, args: y}", 4, ["no 'nox'"]),
        ("a: {run: x, workers: 2}", 4, ["no 'suite'"]),
        ('a: {run: "x\\0"}', 4, ["NUL"]),
        ("a:\n  run: ! grep secret log", 5, ["tag", "quotes"]),
        ("a:\n  run: x\n  retries:\xa02\n  serial: true", 7, ["no-break space"]),
        ("a:\n  run: echo a: b", 5, ["not valid YAML"]),
        ("a:\n  run: x\n  artifacts: *.whl", 6, ["not valid YAML", "quote"]),
        ("a:\n  run: [echo, ${{ matrix.v }}]", 5, ["Put quotes around"]),
        ("a: &a {run: [*a]}", 4, ["no finished anchor"]),
        ("a:\n  matrix: {py-version: [1]}\n  run: echo ${{ matrix.py-version }}", 6, ["$MATRIX_PY_VERSION"]),
        ("a:\n  run: echo ${{ tests }}", 5, ["$LANES_TESTS_FILE"]),
        ("a:\n  matrix: {click: [1]}\n  run: [x, '${{ matrix.clik }}']", 6, ["Did you mean 'matrix.click'?"]),
        ("a:\n  run: [x, '${{ tests }}']", 5, ["no 'suite'"]),
        ("a:\n  run: x\n  matrix:\n    v: []", 7, ["main/a", "no value for 'v'"]),
        ("a:\n  run: x\n  matrix: {v: [1.0]}\n  overrides: [{only: {v: 1.00}}]", 7, ["Did you mean '1.0'?"]),
        ("a:\n  run: x\n  matrix: {v: [1.0]}\n  patches: [{diff: d, only: {v: 1}}]", 7, ["does not list"]),
        ("a:\n  run: x\n  matrix: {}", 6, ["matrix is empty"]),
        ("a:\n  run: x\n  matrix: {v: [1, 1]}", 6, ["twice"]),
        ("a:\n  run: x\n  matrix: {v: [1], exclude: [{v: 1}]}", 6, ["removes every cell"]),
        ("a:\n  run: x\n  matrix: {version: [1]}\n  overrides: [{only: {versoin: 1}}]", 7, ["Did you mean 'version'?"]),
        ("a:\n  run: x\n  matrix: {v: [1]}\n  overrides: [{only: {v: 1}, retrys: 1}]", 7, ["Did you mean 'retries'?"]),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(project, jobs, line, parts):
    project.jobs(jobs)
    message = refusal(project)
    assert message.startswith(f"lanes.yaml:{line}: ")
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    ("content", "part"),
    [
        (b"", "No job is defined"),
        (b"- a\n", "must be a mapping"),
        (b"lane: {}\n", "Did you mean 'lanes'?"),
        (b"lanes:\n  main:\n    job: {}\n", "Did you mean 'jobs'?"),
        (b"lanes:\n  main: {}\n", "has no job"),
        (b"lanes:\n\tmain: {}\n", "not tabs"),
        (b"lanes: {}\n---\nlanes: {}\n", "second YAML document"),
        (b"lanes: {}\n# caf\xe9 noir\n", "lanes.yaml:2: invalid trailing UTF-8"),
    ],
)
def test_a_file_that_is_no_config_says_why(project, content, part):
    project.write("lanes.yaml", content)
    assert part in refusal(project)


CLEAN = textwrap.dedent("""\
    lanes:
      main:
        jobs:
          café:
            run: |
              echo one
              echo two
            serial: true
            os: [linux, macos]
    """)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"\n\n---\n{CLEAN}\n\n---\n".encode(),
        CLEAN.replace("true", "Yes").replace("macos", "macOS").encode(),
        CLEAN.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(project, saved):
    project.write("lanes.yaml", CLEAN)
    clean = jobs_of(project)
    project.write("lanes.yaml", saved)
    assert jobs_of(project) == clean


def test_the_config_is_found_from_below_under_either_spelling(project):
    project.jobs("a: {run: x}").rename(project / "lanes.yml")
    below = project.write("src/deep/noxfile.py", "import nox").parent
    assert load(below).root == project.root
    project.jobs("a: {run: x}")
    assert "Keep one" in refusal(project)


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ("#" * 9 * 2**20, "limit of 8 MiB"),
        ("lanes: [" + "x," * 300_000 + "]", "300,000 keys and values"),
        ("lanes: " + "[" * 100_000, "limit of 50"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60)), "limit of 50"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)), "2,000,000 values"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 1000}]", "2,000,000 values"),
        (
            "lanes: {m: {jobs: {a: {run: x, matrix: {" + ", ".join(f"n{n}: [0, 1]" for n in range(40)) + "}}}}}",
            "100,000",
        ),
    ],
    ids=["size", "values", "nesting", "nested aliases", "alias bomb", "long text", "matrix"],
)
def test_input_past_a_limit_is_refused(project, content, part):
    project.write("lanes.yaml", content)
    assert part in refusal(project)


def test_too_many_cells_are_refused_before_the_remaining_jobs_are_read(project):
    jobs = "".join(f"j{n}: {{}}\n" for n in range(200))
    project.jobs(jobs + "last: {unknown: key}", top=f"defaults: {{run: x, matrix: {{v: {list(range(1000))}}}}}")
    assert "limit of 100,000" in refusal(project)


def test_ten_thousand_jobs_in_a_chain_are_planned(project):
    chain = "".join(f"j{n + 1}: {{<<: *base, needs: j{n}}}\n" for n in range(9999))
    project.jobs("j0: &base {run: [make], env: {A: b}}\n" + chain)
    plan = build(load(project.root), Request(targets=("main/j9999",)), {})
    assert list(plan.jobs) == [f"main/j{n}" for n in range(10_000)]


def test_a_mangled_config_gives_a_plan_or_a_clear_error(project):
    original = project.jobs("""
        a: &a {run: [x, "${{ matrix.v }}"], matrix: {v: [1, 2], exclude: [{v: 2}]}, timeout: 5m, junit: [r.xml]}
        b: {<<: *a, needs: a, overrides: [{only: {v: [1]}, env: {A: b}}], setup: {invoke: t}, opt_in: LIVE}
        """).read_bytes()
    chance, refused = random.Random(2), 0
    for _ in range(1500):
        mangled = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(mangled))
            mangled[at : at + chance.randint(0, 6)] = chance.choice(
                [b"", b"~", b"[]", b"{}", b": ", b"\n", b"\xff", b"&a"]
            )
        project.write("lanes.yaml", bytes(mangled))
        try:
            jobs_of(project)
        except UsageError:
            refused += 1
    assert 0 < refused < 1500
