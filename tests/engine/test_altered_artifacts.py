"""A job gets the artifacts that the job it needs has made, or it does not run."""

import pytest


@pytest.mark.parametrize(("damage", "cause"), [("echo other >", "has changed"), ("rm", "is gone")])
def test_a_job_does_not_run_on_an_artifact_that_was_damaged_in_the_run_folder(project, damage, cause):
    project.jobs(
        f"""
        build: {{run: echo built > app.txt, artifacts: app.txt}}
        damage: {{run: {damage} ../out/jobs/main-build/artifacts/app.txt, needs: build}}
        deploy: {{run: touch deployed, needs: [build, damage]}}
        """
    )
    deploy = project.run("--out", "../out", expect=1).job("main/deploy")
    assert deploy["outcome"] == "error"
    assert "app.txt" in deploy["reason"]
    assert cause in deploy["reason"]
    assert not (project / "deployed").exists()
