from tests.executors.docker.conftest import api, busybox, daemon, python  # noqa: F401
from tests.workspace.repositories import git, repository


def test_a_worktree_with_a_submodule_has_its_history_in_a_container(project, tmp_path, python):  # noqa: F811
    repository(tmp_path / "library", {"lib.c": ""})
    git(repository(tmp_path / "main", {"pins": "1\n"}), "worktree", "add", "--quiet", project.root)
    git(project.root, "submodule", "--quiet", "add", tmp_path / "library")
    project.jobs(f"""
        a:
          container: {{image: "{python}", user: "1234"}}
          patches: [{{file: pins, find: "1", to: "2"}}]
          run: git diff-files --name-only; git log --format=%s; git -C library log --format=%s
    """)

    assert project.run(expect=0).log("main/a") == "pins\nFirst\nFirst\n"


def test_volumes_are_listed_and_cleared_with_the_other_caches(project, busybox):  # noqa: F811
    project.jobs(f"""
        host: {{caches: [out], run: exit 0}}
        inside: {{container: "{busybox}", caches: [/var/cache], run: exit 0}}
    """)
    try:
        project.run(expect=0)
        listing = project.lanes("caches", expect=0).stdout
    finally:
        project.lanes("caches", "clear", expect=0)

    assert listing == "main/host    out         0B\nmain/inside  /var/cache  a Docker volume\n2 caches\n"
    assert project.lanes("caches", expect=0).stdout == "0 caches\n"


def test_what_a_link_leads_to_is_there_in_a_container(project, busybox):  # noqa: F811
    shared = project.write("../shared/a", "outside\n")
    project.write("made/b", "ignored\n")
    project.write(".gitignore", "made\n")
    for name, target in {"relative": "../shared", "absolute": shared, "ignored": project / "made"}.items():
        (project / name).symlink_to(target)
    project.jobs(f'a: {{container: "{busybox}", run: cat relative/a absolute ignored/b}}')
    project.commit()

    assert project.run(expect=0).log("main/a") == "outside\noutside\nignored\n"
