import tempfile

from lanes.system.git import list_files


def test_a_folder_outside_git_is_listed_without_a_temporary_repository(project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project / "no-such-folder"))
    for name in ("kept.txt", "ignored.txt"):
        project.write(name, "")
    project.write(".gitignore", "ignored.txt\n")
    options = ["--others", "--exclude-per-directory=.gitignore"]
    assert list_files(project.root, versioned=False, options=options) == [".gitignore", "kept.txt"]
