import pytest

from lanes.secrets.diffs import mask_diff
from lanes.secrets.masker import Masker
from tests.secrets.leaks import SECRET, leaking_files

TOKEN = "Zk3Jq8vXw2Lr7TnB5yHc"


def masked_line(project, file, line):
    diff = f"diff --git a/{file} b/{file}\n--- a/{file}\n+++ b/{file}\n@@ -1,2 +1,2 @@\n{line}\n"
    return mask_diff(diff.encode(), Masker(), project.root).decode().split("@@\n")[1].removesuffix("\n")


@pytest.mark.parametrize(
    ("file", "line"),
    [
        (".env", " STRIPE=%s"),
        ("deploy/.env.local", "-export API_TOKEN='%s'"),
        (".env", "@@ -9,2 +9,2 @@ STRIPE=%s"),
        (".env", "+DB=postgres://app:%s@new.invalid/app"),
        (".npmrc", " //registry.invalid/:_authToken=%s"),
        (".pypirc", " password = %s"),
        ("values.yaml", "   api-key: %s"),
        ("auth.json", ' {"user": "me", "password": "%s"}'),
        ("key.pem", " -----BEGIN RSA PRIVATE KEY-----\n %s"),
    ],
)
def test_a_credential_that_is_in_no_variable_is_masked(project, file, line):
    assert masked_line(project, file, line % TOKEN) == line % "***"


@pytest.mark.parametrize(
    "line",
    [" token = read_token()", " password = self.password", " TOKEN=${OTHER_TOKEN}", ' SECRET_KEY = "not-so-secret"'],
)
def test_code_and_committed_values_are_left_alone_so_that_the_diff_applies(project, line):
    project.write("settings.py", 'SECRET_KEY = "not-so-secret"')
    project.commit()
    assert masked_line(project, "settings.py", line) == line


def test_neither_the_plan_nor_the_run_shows_a_secret_beside_a_patched_line(project):
    project.write(".env", f"UNKNOWN_TOKEN={TOKEN}\nMODE=old\n# {SECRET[7:] * 2}\n")
    project.jobs("a: {run: ['false'], secrets: KEY, patches: [{file: .env, find: MODE=old, to: MODE=new}]}")
    env = {"KEY": SECRET[7:] * 2}
    diff = project.lanes("plan", "--diff", expect=0, env=env).stdout
    assert diff.endswith(" UNKNOWN_TOKEN=***\n-MODE=old\n+MODE=new\n # ***\n")
    run = project.run(expect=1, env=env)
    assert diff.endswith((run.job_folder("main/a") / "patch.diff").read_text())
    assert leaking_files(project / ".lanes") == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_plan_shows_no_secret_among_the_arguments(project, flags):
    project.jobs("a: {run: [deploy], secrets: KEY}")
    plan = project.lanes("plan", "main/a", *flags, "--", f"--token={TOKEN * 4}", expect=0, env={"KEY": TOKEN * 4})
    assert "--token=***" in plan.stdout
    assert TOKEN not in plan.stdout
