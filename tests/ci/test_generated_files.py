import re

import pytest
import yaml

from lanes.ci.github.workflow import generate
from lanes.config.load import load
from lanes.errors import UsageError
from lanes.pipeline.layout import lay_out
from tests.ci.samples import generated
from tests.ci.teamcity.builds import build_types

WORKFLOW = ".github/workflows/lanes.yml"
SETTINGS = ".teamcity/settings.kts"


@pytest.mark.parametrize(("vendor", "path"), [("github", WORKFLOW), ("teamcity", ".teamcity/settings.kts")])
def test_check_fails_until_the_pipeline_matches_the_lanes(project, vendor, path):
    project.jobs("a: {run: date}")
    assert f"lanes ci {vendor}" in project.lanes("ci", vendor, "--check", expect=1).stderr
    assert not (project / path).exists()
    assert "LANES_SOURCE" in project.lanes("ci", vendor, expect=0).stdout

    project.write(path, b"\xef\xbb\xbf" + (project / path).read_bytes().replace(b"\n", b"\r\n"))
    project.lanes("ci", vendor, "--check", expect=0)

    project.jobs("a: {run: date}", lane="renamed")
    assert path in project.lanes("ci", vendor, "--check", expect=1).stderr
    project.lanes("ci", vendor, expect=0)
    assert "--machine renamed-linux" in (project / path).read_text()


def test_nothing_is_written_where_one_file_is_somebody_elses(project):
    project.jobs("a: {run: date}")
    project.write(".teamcity/pom.xml", "<project/>")
    assert "pom.xml" in project.lanes("ci", "teamcity", expect=2).stderr
    assert [path.read_text() for path in (project / ".teamcity").iterdir()] == ["<project/>"]


def test_a_project_in_a_subfolder_leaves_anothers_pipeline_alone(project, new_project):
    for one in (project, new_project("project/example")):
        one.jobs("a: {run: date}")
    project.commit()
    project.lanes("ci", "github", expect=0)
    before = (project / WORKFLOW).read_text()
    project.lanes("-C", "example", "ci", "github", expect=2)
    assert (project / WORKFLOW).read_text() == before


@pytest.mark.parametrize(
    ("top", "lane", "job", "message"),
    [
        ("ci: {install: lanes}", "", "", "on PyPI"),
        ("ci: {teamcity: {secrets: {KEY: hunter2}}}", "", "", "KEY must refer to its secret"),
        ("ci: {github: {triggers: {schedule: nightly}}}", "", "", "five fields"),
        ("ci: {github: {triggers: {schedule: 0 24 * * *}}}", "", "", "'24' is no hour"),
        ("ci: {github: {triggers: {schedule: 0 22-2 * * *}}}", "", "", "22-23,0-2"),
        ("ci: {github: {triggers: [pull-request]}}", "", "", "pull_request"),
        ("ci: {github: {setup: [{name: empty}]}}", "", "", "either 'uses' or 'run'"),
        ("ci: {github: {secrets: {KEY: hunter2!}}}", "", "", "name of a repository secret"),
        ("", "", ", secrets: ['A||github.token']", "cannot pass on the variable"),
        ("", "shards: 257,", ", suite: pytest", "at most 256"),
        ("", "", ", os: macos", r"os: \[linux, macos\]"),
        ("ci: {github: {env: {KEY: '${{ secrets.KEY }}'}}}", "", "", "would not mask it"),
        ("ci: {github: {env: {DIR: '${{ runner.temp }}'}}}", "", "", "does not know 'runner' yet"),
        ("ci: {github: {permissions: {id_token: write}}}", "", "", "as in id-token"),
        ("ci: {github: {checkout: {path: src}}}", "", "", "Remove 'path'"),
        ("ci: {github: {python: 3.9}}", "", "", "3.11 or later"),
        ("ci: {github: {tags: v*, triggers: push}}", "", "", "would start nothing"),
        ("ci: {github: {jobs: {ship: {if: '${{ a }} && ${{ b }}', steps: date}}}}", "", "", "always true"),
        (
            "",
            "ci: {os: [linux, macos]},",
            ", matrix: {v: {from: date}}, overrides: {only: {v: m}, os: macos}}, b: {run: date, needs: a",
            "cannot give its cells different systems",
        ),
        ("", "ci: {exclude: {os: mac}},", "", "matches none of its jobs"),
        ("", "", ", matrix: {s: {from: echo linux}}, os: '${{ matrix.s }}'", "without running the matrix's command"),
        (
            "",
            "ci: {os: [linux, macos], on_every_machine: a},",
            ", os: linux}, b: {run: date, needs: a",
            "does not run on macos, where main/b waits",
        ),
        ("ci: {github: {jobs: {lanes: {steps: date}}}}", "", "", "needs another id"),
        ("ci: {github: {jobs: {ship: {needs: lane, steps: date}}}}", "", "", "Did you mean 'lanes'"),
        ("ci: {github: {jobs: {ship: {needs: ship, steps: date}}}}", "", "", "waits for itself"),
        ("ci: {github: {jobs: {ship: {artifacts: main/a, steps: date}}}}", "", "", "no job with 'artifacts'"),
        ("ci: {github: {jobs: {ship: {needs: [], artifacts: main/a, steps: date}}}}", "", "", "must lead to"),
        ("", "", ", local_only: true", "No lane is left"),
    ],
)
def test_settings_that_cannot_work_are_refused(project, top, lane, job, message):
    project.write("lanes.yaml", f"{top}\nlanes: {{main: {{{lane} jobs: {{a: {{run: date{job}}}}}}}}}")
    with pytest.raises(UsageError, match=message) as refusal:
        generate(config := load(project.root), lay_out(config), ".", "notice")
    assert "hunter2" not in str(refusal.value)


STORED = {"github": ("ONE", "OTHER"), "teamcity": ("'%ONE%'", "'%OTHER%'")}


@pytest.mark.parametrize("vendor", STORED)
def test_a_job_gets_the_secret_of_its_own_lane_on_every_machine(project, vendor):
    config = f"""
        lanes:
          build:
            ci: {{os: [], {vendor}: {{secrets: {{TOKEN: {STORED[vendor][0]}}}}}}}
            jobs: {{wheel: {{run: date, secrets: [TOKEN]}}}}
          main:
            jobs: {{unit: {{run: date, needs: build/wheel}}}}
    """
    path = ".github/workflows/lanes.yml" if vendor == "github" else ".teamcity/settings.kts"
    assert re.search("TOKEN.*ONE", generated(project, vendor, config, path))


@pytest.mark.parametrize("vendor", STORED)
def test_one_machine_never_gives_one_lanes_secret_to_another(project, vendor):
    jobs = ["{login: {run: date, secrets: TOKEN}}", "{upload: {run: date, needs: staging/login, secrets: TOKEN}}"]
    settings = ["on_every_machine: login,", ""]
    lanes = [
        f"{name}: {{ci: {{{setting} {vendor}: {{secrets: {{TOKEN: {stored}}}}}}}, jobs: {own_jobs}}}"
        for name, stored, own_jobs, setting in zip(("staging", "live"), STORED[vendor], jobs, settings, strict=True)
    ]
    project.write("lanes.yaml", f"lanes: {{{', '.join(lanes)}}}")
    assert "staging/login and live/upload" in project.lanes("ci", vendor, expect=2).stderr


@pytest.mark.parametrize(("top", "has_note"), [("", True), ("ci: {github: {setup: pip install pytest}}", False)])
def test_a_note_says_when_nothing_installs_pytest(project, top, has_note):
    project.jobs("unit: {run: python -m pytest}", top=top)
    assert ("lacks pytest for main/unit" in project.lanes("ci", "github", expect=0).stdout) == has_note


def test_only_the_machines_that_may_run_assertions_install_the_mcp_extra(project):
    config = """
        lanes:
          plain:
            jobs: {a: {run: date}}
          live:
            jobs: {rules: {assertions: {path: rules, server: my-server}}}
          waiting:
            jobs: {a: {run: date, needs: live/rules}}
          sharded:
            shards: 2
            jobs:
              unit: {run: [pytest], suite: pytest}
              rules: {assertions: {path: rules, server: my-server}, after: unit}
    """
    jobs = yaml.safe_load(generated(project, "github", config, WORKFLOW))["jobs"]
    assert {name for name, job in jobs.items() if "[mcp]" in str(job)} == {"live", "lanes"}

    builds = build_types(generated(project, "teamcity", config, SETTINGS))
    assert {name for name, build in builds.items() if "[mcp]" in build.source} == {"Live_linux", "Lanes"}


def test_only_machines_with_an_acp_agent_install_its_extra(project):
    config = """
        lanes:
          plain:
            jobs: {a: {run: date}}
          evals:
            jobs: {a: {agent: {vendor: acp, bin: agent, prompt: Hello.}, assertions: rules, opt_in: false}}
    """
    jobs = yaml.safe_load(generated(project, "github", config, WORKFLOW))["jobs"]
    assert "[acp,mcp]" in str(jobs["evals"])
    assert "acp" not in str(jobs["plain"])


def test_every_machine_installs_the_coverage_extra_if_the_config_has_the_key(project):
    config = """
        coverage: true
        lanes:
          main:
            jobs: {unit: {run: pytest --cov}}
          live:
            jobs: {rules: {assertions: {path: rules, server: my-server}}}
    """
    jobs = yaml.safe_load(generated(project, "github", config, WORKFLOW))["jobs"]
    assert "[coverage]" in str(jobs["main"])
    assert "[coverage,mcp]" in str(jobs["live"])
    assert "[coverage]" in str(jobs["lanes"])

    builds = build_types(generated(project, "teamcity", config, SETTINGS))
    assert all("[coverage" in build.source for build in builds.values())


@pytest.mark.parametrize(("secrets", "is_passed"), [("{}", False), ("{AWS_SECRET_ACCESS_KEY: STORE_KEY}", True)])
def test_a_machine_that_publishes_to_s3_gets_the_extra_and_only_the_mapped_credentials(project, secrets, is_passed):
    config = (
        f"publish: s3://runs\nci: {{github: {{secrets: {secrets}}}}}\nlanes: {{main: {{jobs: {{a: {{run: date}}}}}}}}"
    )
    workflow = generated(project, "github", config, WORKFLOW)
    assert "[s3]" in workflow
    assert set(re.findall("AWS_.*", workflow)) == (
        {"AWS_SECRET_ACCESS_KEY: ${{ secrets.STORE_KEY }}"} if is_passed else set()
    )
