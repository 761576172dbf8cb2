def test_one_job_creates_the_environment_and_then_all_share_it(project):
    # Like uv, this fails on a half-made environment. It then waits until the other job is using the environment too.
    project.write(
        "bin/uv",
        """
        #!/bin/sh -e
        if [ ! -e .venv/pyvenv.cfg ]; then mkdir .venv; sleep 0.5; touch .venv/pyvenv.cfg; fi
        touch ".venv/$2"
        until [ -e .venv/a ] && [ -e .venv/b ]; do sleep 0.02; done
        """,
        executable=True,
    )
    project.jobs("a: {run: bin/uv run a}\nb: {run: bin/uv run b}", top="defaults: {timeout: 30s}")
    project.run("-j2", expect=0)
