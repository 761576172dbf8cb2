"""Random jobs and random edits: a hit on a narrow key never hides a failure."""

import os
import random
import shutil
import subprocess

import pytest

SEEDS = range(int(os.environ.get("CACHE_SEEDS", "2")))
STEPS = 10
JOBS = 6

FOLDERS = ("a", "a/deep", "b", "ignored", "../outside")
FILES = [f"{folder}/{name}" for folder in FOLDERS for name in ("x", "y", "bad")]
LINKS = ("a/link", "ignored/link")

# Each of these fails if it meets the word "bad", or a file of that name.
CHECKS = (
    "grep -qs bad {file} && exit 1",
    "test -e {folder}/bad && exit 1",
    "ls {folder} | grep -q bad && exit 1",
    "grep -qs bad {folder}/[xy] && exit 1",
    "grep -qs bad {link} {link}/x && exit 1",
    "readlink {link} | grep -q bad && exit 1",
    "test -x {file} && exit 1",
    "(cd {folder} && grep -qs bad ../a/x) && exit 1",
    "if test -e {file}; then grep -qs bad {other} && exit 1; fi",
    'ln -s "$PWD/{folder}" "$TMPDIR/l"; grep -qs bad "$TMPDIR/l/y" && exit 1; rm "$TMPDIR/l"',
    "cat {file} > $OUT; grep -q bad $OUT && exit 1",
)


def make_script(chance):
    lines = []
    for check in chance.sample(CHECKS, 3):
        file, other = chance.sample(FILES, 2)
        lines.append(check.format(file=file, other=other, folder=chance.choice(FOLDERS), link=chance.choice(LINKS)))
    return "\n".join([*lines, "exit 0"])


def reset(project):
    """Bring the files to the state in which every job passes."""
    for folder in FOLDERS:
        shutil.rmtree(project / folder, ignore_errors=True)
    for name in FILES:
        if not name.endswith("bad"):
            os.utime(project.write(name, "fit"), (1e9, 1e9))


def edit(project, chance):
    """Make one edit. A file's size and modification time never change."""
    kind = chance.choice(["write", "write", "write", "remove", "remove", "mode", "link", "folder"])
    path = project / chance.choice(FILES)
    if kind == "write":
        os.utime(project.write(path, chance.choice(["bad", "bad", "fat"])), (1e9, 1e9))
    elif kind == "remove":
        path.unlink(missing_ok=True)
    elif kind == "mode" and path.exists():
        path.chmod(path.stat().st_mode ^ 0o111)
    elif kind == "folder":
        shutil.rmtree(path.parent, ignore_errors=True)
    elif kind == "link":
        link = project / chance.choice(LINKS)
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"../{chance.choice([*FILES, 'b', '../outside'])}")


@pytest.mark.usefixtures("observable")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_hit_never_hides_a_failure(bare, tmp_path_factory, seed):
    chance = random.Random(seed)
    bare.write(".gitignore", "ignored/\nout-*")
    reset(bare)
    scripts = {f"j{number}": bare.write(f"../scripts/{number}", make_script(chance)) for number in range(JOBS)}
    bare.jobs("".join(f"{job}: {{run: OUT=out-{job} sh {path}, cache: true}}\n" for job, path in scripts.items()))
    if seed % 2:
        bare.commit()
    seen = []
    for step in range(STEPS):
        outcomes = bare.run().outcomes
        for job, script in scripts.items():
            temp = tmp_path_factory.mktemp("plain")
            env = {"PATH": os.defpath, "TMPDIR": str(temp), "OUT": f"{temp}/out"}
            code = subprocess.run(["sh", script], cwd=bare.root, env=env, capture_output=True, check=False).returncode
            expected = ("failed",) if code else ("passed", "cached")
            assert outcomes[f"main/{job}"] in expected, (step, script.read_text())
        seen += outcomes.values()
        if chance.random() < 0.5:
            reset(bare)
        for _ in range(5):
            edit(bare, chance)
    assert {"cached", "failed"} <= set(seen)


# The names of these folders and files would all be exempt in some way if git did not track them.
ODD_FOLDERS = ("made", "made/deep", "dist", ".tox", "a.egg-info", "__pycache__", ".")
ODD_NAMES = ("x", "y.log", ".coverage")
USES = {"look": "test -e {folder}/{name}", "read": "cat {folder}/{name}", "list": "ls -A {folder}"}


def tracked_state(files, use, folder, name):
    """Return what one use shows of the tracked files, which `files` maps to their contents."""
    if use == "list":
        return {path for path in files if os.path.dirname(f"./{path}") == os.path.join(".", folder).removesuffix("/.")}
    return files.get(os.path.normpath(f"{folder}/{name}"))


@pytest.mark.usefixtures("observable")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_hit_needs_a_pass_with_the_same_tracked_files_wherever_the_job_has_looked(bare, seed):
    chance = random.Random(seed)
    uses = {}
    jobs = "declares: {run: 'true', artifacts: [dist/*]}\n"
    for number in range(2 * JOBS):
        use, folder, name = uses[f"main/j{number}"] = [chance.choice(list(c)) for c in (USES, ODD_FOLDERS, ODD_NAMES)]
        preparation = chance.choice(["true", f"mkdir -p {folder}"])
        script = bare.write(f"../scripts/{number}", f"{preparation}; {USES[use].format(folder=folder, name=name)}; :")
        jobs += f"j{number}: {{run: sh {script}, cache: true}}\n"
    bare.write(".gitignore", "dist/\n*.log")
    bare.jobs(jobs)
    bare.commit()
    files = {}
    passes = {job: [] for job in uses}
    hits = 0
    for step in range(STEPS // 2):
        outcomes = bare.run("main/j*", expect=0).outcomes
        for job, use in uses.items():
            state = tracked_state(files, *use)
            if outcomes[job] == "cached":
                assert state in passes[job], (step, use)
                hits += 1
            passes[job].append(state)
        for _ in range(4):
            _, folder, name = chance.choice(list(uses.values()))
            path = os.path.normpath(f"{folder}/{name}")
            files[path] = str(step)
            bare.write(path, files[path])
        bare.git("add", "-f", *files)
    assert hits
