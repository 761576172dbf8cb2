import subprocess
import tarfile

from lanes.ci.step_scripts import StepScripts
from lanes.secrets.scan_folder import UNSAFE


def test_a_folder_that_may_hold_secrets_is_not_packed(tmp_path):
    for name in ("result.json", "jobs/a/token.txt", f"jobs/a/{UNSAFE}", "jobs/ab/output.log"):
        (tmp_path / "a b/run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a b/run" / name).touch()
    script = "\n".join(StepScripts("$PWD/a b", ".", None).pack("part"))
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "a b/part.tgz") as packed:
        assert {one.name for one in packed if one.isfile()} == {"./result.json", "./jobs/ab/output.log"}
