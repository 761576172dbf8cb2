import shutil
from pathlib import Path

import coverage

from tests.runners.support import in_both_modes


@in_both_modes
def test_coverage_is_collected_and_judged_across_the_workers_and_attempts_of_a_container(project, python, mode):
    shutil.copytree(Path(coverage.__file__).parent, project / "tools/coverage")
    project.write("src/lib.py", "def a():\n    return 1\ndef b():\n    return 2\n")
    project.write(".coveragerc", "[run]\ninclude = */lib.py\n")
    project.write(
        "test_lib.py",
        """
        import os, lib
        def test_a(): lib.a()
        def test_b():
            assert os.environ["LANES_ATTEMPT"] == "2"
            lib.b()
        """,
    )
    project.jobs(
        f"""
        unit:
          container: {python}
          env: {{PYTHONPATH: "tools:/tmp/site-packages"}}
          setup: cp -r src /tmp/site-packages
          run: python -m coverage run -m pytest && python -m coverage report --fail-under=100
          suite: pytest
          workers: 2
          worker_mode: {mode}
          retries: 1
        """,
        top="coverage: {fail_under: 100}",
    )
    run = project.run(expect=0)
    if mode == "command":
        assert "the coverage of all its workers together is 100%" in run.job("main/unit")["notes"][0]
    assert [(file["path"], file["percent"]) for file in run.result["coverage"]["files"]] == [("src/lib.py", 100)]
