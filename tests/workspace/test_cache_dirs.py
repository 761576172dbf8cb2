import json
import os

from tests.support import wait_until


def listed(project, *targets):
    caches = json.loads(project.lanes("caches", "list", "--json", *targets, expect=0).stdout)
    return [(cache["job"], cache["path"], cache["size"]) for cache in caches]


def test_each_cell_finds_its_own_caches_again_at_the_same_path(project, tmp_path):
    home = tmp_path / "home"
    for name in (".settings", ".cache/other/file", ".cache/tool/mine"):
        project.write(home / name, f"{name}\n")
    project.jobs("""
        build:
          matrix: {v: [a, b]}
          caches: [build, ~/.cache/tool]
          run: |
            echo "$MATRIX_V" | tee -a build/runs >> "$XDG_CACHE_HOME/tool/runs"
            cat build/runs ~/.cache/tool/* build/tracked ~/.settings ~/.cache/other/file
            pwd
            exit 1
        checkout: {caches: [~/new/deep], run: echo x >> ~/new/deep/runs; cat ~/new/deep/runs; pwd}
        sandbox: {workspace: sandbox, caches: [~/.npm], run: echo x >> ~/.npm/runs; cat ~/.npm/runs; ls -A ~}
    """)
    runs = []
    for text in ("old", "new"):
        project.write("build/tracked", f"{text}\n")
        runs.append(project.run(env={"HOME": home, "XDG_CACHE_HOME": home / ".cache"}, expect=1))

    for v in "ab":
        first, second = (run.log(f"main/build[v={v}]").split() for run in runs)
        assert second == [v, v, v, v, "new", ".settings", ".cache/other/file", first[-1]]
    assert runs[1].log("main/checkout").split() == ["x", "x", str(project.root)]
    assert runs[1].log("main/sandbox").split() == ["x", "x", ".npm"]
    assert (os.listdir(project / "build"), os.listdir(home / ".cache/tool")) == (["tracked"], ["mine"])
    assert sorted(os.listdir(home)) == [".cache", ".settings"]


def test_caches_that_were_made_at_another_path_are_pointed_out_once(project, tmp_path):
    project.jobs("a: {caches: [.venv], run: 'true'}")
    notes = [
        project.run(env={"TMPDIR": folder}, expect=0).job("main/a")["notes"] for folder in ("/tmp", *[tmp_path] * 2)
    ]
    assert [len(each) for each in notes] == [0, 1, 0]
    assert "lanes caches clear main/a" in notes[1][0]


def test_what_was_built_from_a_patch_is_out_of_date_once_the_patch_is_dropped(project):
    os.utime(project.write("source", "plain"), (1e9, 1e9))
    job = "a: {caches: [out], run: 'test out/built -nt source || cp source out/built; cat out/built', patches: [%s]}"
    for patch, built in (("{file: source, find: plain, to: patched}", "patched"), ("", "plain")):
        project.jobs(job % patch)
        assert project.run(expect=0).log("main/a").strip() == built


def test_caches_are_listed_and_cleared_by_name(project):
    project.jobs("""
        a: {matrix: {v: [1, 2]}, caches: [out], run: printf 123 >> out/file}
        b: {caches: [out], run: mkdir out/locked; printf 1 > out/locked/file; chmod 555 out/locked}
    """)
    project.run(expect=0)
    assert sorted(listed(project)) == [("main/a[v=1]", "out", 3), ("main/a[v=2]", "out", 3), ("main/b", "out", 1)]

    assert "Did you mean 'main/a'?" in project.lanes("caches", "clear", "main/aa", expect=2).stderr
    assert "2 caches cleared" in project.lanes("caches", "clear", "main/a[v=1]", "main/b", expect=0).stdout
    project.run("main/a", expect=0)

    assert listed(project, "main") == [("main/a[v=1]", "out", 3), ("main/a[v=2]", "out", 6)]
    project.lanes("caches", "clear", expect=0)
    assert listed(project) == []


def test_a_cache_in_use_is_neither_cleared_nor_shared(project, tmp_path):
    project.jobs(f"""
        a:
          caches: [out]
          run: echo x >> out/runs; cat out/runs | tee {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.05; done
    """)
    first = project.start("run", "--out", tmp_path / "first")
    project.wait_for("../began")
    second = project.start("run", "--out", tmp_path / "second")
    wait_until(lambda: "waiting for another run" in second.stdout)

    assert "main/a is running" in project.lanes("caches", "clear", expect=1).stderr
    (tmp_path / "go").touch()

    assert [run.wait(0).log("main/a") for run in (first, second)] == ["x\n", "x\nx\n"]


def test_a_cache_never_takes_the_original_that_a_link_leads_to(project):
    outside = project.write("../outside/file", "").parent
    project.write("real/file", "")
    for name, target in {"out": outside, "in": "real", "device": "/dev/null"}.items():
        (project / name).symlink_to(target)
    project.jobs("""
        copied: {caches: [out], run: rm out/file}
        link: {caches: [in], run: exit 0}
        behind: {caches: [device/below], run: exit 0}
        file: {caches: [real/file], run: exit 0}
    """)

    run = project.run(expect=1)

    assert run.outcomes["main/copied"] == "passed"
    assert os.listdir(outside) == ["file"]
    for job in ("main/link", "main/behind", "main/file"):
        assert "Name a folder" in run.job(job)["reason"]
