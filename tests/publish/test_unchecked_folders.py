"""A job folder that could not be checked for secrets stays on the machine."""

import zipfile


def test_only_the_log_and_the_marker_of_an_unchecked_job_are_published(project, tmp_path):
    project.jobs("build: {run: echo a > a.txt; echo b > b.png, artifacts: [a.txt, b.png]}")
    run = project.run("--out", "../out", expect=0)
    (run.job_folder("main/build") / "MAY-HOLD-SECRETS").touch()

    project.jobs("build: {run: 'true'}", top="publish: {to: ../published}")
    project.lanes("publish", "../out", expect=0)

    [archive] = (tmp_path / "published").rglob("*.zip")
    with zipfile.ZipFile(archive) as published:
        assert sorted(published.namelist()) == ["MAY-HOLD-SECRETS", "output.log"]
    assert list((tmp_path / "published").rglob("*.png")) == []
