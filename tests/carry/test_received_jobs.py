"""A cached job's key covers the jobs that it waits for, also if other machines have run them."""

import shutil

import pytest

from lanes.system import OS
from tests.cache.support import notes


@pytest.fixture
def run_machines(server, tmp_path):
    """Return a function that runs a pipeline's machines, and returns the run of `check`, whose cache is carried."""
    parts = tmp_path / "parts"

    def run(*earlier, env, expect=0):
        shutil.rmtree(parts, ignore_errors=True)
        server.new_machine(env=env)
        for lane in earlier:
            machine = f"{lane}-{OS}"
            server.lanes("run", "--machine", machine, "--received", parts, "--out", parts / machine)
            server.checkout.git("clean", "-qfdx")
        server.restore()
        result = server.run("--machine", f"check-{OS}", "--received", parts, expect=expect)
        server.save()
        return result

    return run


def test_an_artifact_of_an_indirectly_needed_job_counts(server, run_machines, tmp_path):
    source = tmp_path / "source"
    server.origin.write(".gitignore", ".lanes/\ndist/\n")
    server.origin.write(
        "lanes.yaml",
        f"""
        lanes:
          build: {{jobs: {{a: {{run: mkdir dist; cp {source} dist/app, artifacts: dist}}}}}}
          scan: {{jobs: {{a: {{run: test -e dist/app, needs: build/a}}}}}}
          check: {{jobs: {{a: {{run: python check.py, needs: scan/a, cache: true}}}}}}
        """,
    )
    server.origin.write("check.py", "assert 'good' in open('dist/app').read()")
    unobserved = {"LANES_NO_OBSERVER": "1"}
    source.write_text("good")
    run_machines("build", "scan", env=unobserved)
    assert run_machines("build", "scan", env=unobserved).outcomes == {"check/a": "cached"}
    source.write_text("bad")
    assert "dist/app from build/a changed" in notes(run_machines("build", "scan", env=unobserved, expect=1), "check/a")


@pytest.mark.parametrize("is_cached", [True, False])
def test_the_key_and_the_definition_of_a_needed_job_count(server, run_machines, tmp_path, is_cached):
    def deploy(text):
        command = "cp app" if is_cached else f"echo {text} >"
        server.origin.write("app", text)
        server.origin.write(
            "lanes.yaml",
            f"""
            lanes:
              deploy: {{jobs: {{a: {{run: '{command} {tmp_path}/site', cache: {str(is_cached).lower()}}}}}}}
              check: {{jobs: {{a: {{run: python check.py, needs: deploy/a, inputs: check.py, trust_inputs: true}}}}}}
            """,
        )

    server.origin.write("check.py", f"assert 'good' in open('{tmp_path}/site').read()")
    deploy("good")
    run_machines("deploy", env={})
    assert run_machines("deploy", env={}).outcomes == {"check/a": "cached"}
    deploy("bad")
    run_machines("deploy", env={}, expect=1)
