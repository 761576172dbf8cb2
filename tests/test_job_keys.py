import subprocess
import sys

import pytest

from lanes import job_keys
from lanes.config.convert import keys_of
from lanes.config.job_template import JOB_KEYS
from lanes.config.model.container import Build, Container, Ready, Service
from lanes.config.model.field_types import InvokeTask
from lanes.config.model.job import Artifacts, Job
from lanes.config.model.patch import Patch
from lanes.config.model.secret import Secret
from tests.support import REPOSITORY

NOT_BESIDE_A_SESSION = {"tox", "nox", "run", "agent", "assertions", "judge"}


def test_the_typed_keys_are_those_of_a_job():
    assert set(job_keys.JobKeys.__annotations__) == JOB_KEYS - NOT_BESIDE_A_SESSION | {"name"}


def test_the_typed_keys_of_an_override_are_those_of_the_model():
    assert set(job_keys.OverrideKeys.__annotations__) == set(keys_of(Job)) - NOT_BESIDE_A_SESSION | {"only"}


@pytest.mark.parametrize("section", [Artifacts, Build, Container, InvokeTask, Patch, Ready, Secret, Service])
def test_the_typed_keys_of_a_nested_mapping_are_those_of_its_section(section):
    assert set(getattr(job_keys, f"{section.__name__}Keys").__annotations__) == set(keys_of(section))


def test_a_type_checker_finds_a_misspelt_key_and_a_wrong_type(project):
    project.write(
        "noxfile.py",
        """
        import lanes

        @lanes.job("main", timout="5m")
        def misspelt() -> None: ...

        @lanes.job("main", retries="twice")
        def wrong_type() -> None: ...

        @lanes.job
        def bare() -> None: ...

        @lanes.job(
            "compat",
            timeout=90,
            matrix={"click": ["8.0", "8.1"], "exclude": [{"click": "8.0"}], "db": {"from": ["cat", "dbs"]}},
            overrides=[{"only": {"click": "8.1"}, "allow_failure": True}],
            setup=[["make", "db"], {"invoke": "seed"}],
            secrets=["A", {"name": "B", "if_missing": "skip"}],
            services={"db": {"image": "postgres", "ready": {"tcp": 5432}}},
        )
        def right() -> None: ...
        """,
    )
    noxfile = str(project / "noxfile.py")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", noxfile]
    output = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True).stdout
    errors = [line.partition("noxfile.py:")[2] for line in output.splitlines() if ": error:" in line]
    assert {error.partition(":")[0] for error in errors} == {"3", "6"}, output
    assert 'did you mean "timeout"' in output
    assert 'Argument "retries"' in output


def test_importing_lanes_loads_neither_the_types_nor_another_package():
    script = "import sys; before = set(sys.modules); import lanes; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY, text=True).split()
    outside = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert outside == {"lanes", "lanes.job_decorator", "lanes.nox_sessions"}
