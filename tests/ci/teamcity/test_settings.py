import re
import subprocess
from xml.etree import ElementTree

import pytest

from lanes.ci.teamcity.kotlin import verbatim_string
from tests.ci.samples import FULL, awkward_lanes, generated
from tests.ci.teamcity.builds import SETTINGS, build_types, value
from tests.report.awkward import awkward_texts

LINUX = 'contains("teamcity.agent.jvm.os.name", "Linux")'
DOCKER = 'exists("docker.server.osType")'
ONE_LANE = "lanes: {main: {jobs: {a: {run: date}}}}"
# No image is pulled, because only the settings are generated.
CONTAINERS = """
    ci: {teamcity: {registries: [PROJECT_EXT_1], version: "%s"}}
    lanes:
      main:
        require: {disk: 20GB}
        jobs: {it: {run: date, container: localhost/sample}}
      store:
        jobs: {it: {run: date, services: {db: {image: localhost/sample}}}}
      lint:
        jobs: {style: {run: date}}
      push:
        ci: {teamcity: {registries: PROJECT_EXT_2}}
        jobs: {image: {run: date}}
      wrapped:
        ci: {os: [linux, macos], teamcity: {container: {image: localhost/sample, options: --user=1001}}}
        jobs: {it: {run: date}}
"""


def builds_of(project, config):
    return build_types(generated(project, "teamcity", config, SETTINGS))


def error_of(project, config):
    project.write("lanes.yaml", config)
    return project.lanes("ci", "teamcity", expect=2).output


def test_any_text_is_one_kotlin_string_without_a_parameter():
    for text in awkward_texts(500):
        assert value(verbatim_string(text)) == text


def test_each_trigger_starts_a_merge_of_its_lanes(project):
    builds = builds_of(project, FULL)
    merges = {build.name: build for id, build in builds.items() if id.startswith("Lanes")}
    machines = [id for id in builds if not id.startswith("Lanes")]
    assert {name: set(build.dependencies) for name, build in merges.items()} == {
        "Lanes": set(machines),
        "Lanes (push)": set(machines) - {"Nightly_linux"},
        "Lanes (30 2 * * 1-5)": {"Nightly_linux"},
    }
    assert [id for id, build in builds.items() if build.block("triggers")] == ["Lanes_2", "Lanes_3"]
    triggers = [re.search("--trigger (.*)", build.step("Merge").script)[1] for build in merges.values()]
    assert triggers == ["teamcity:manual", "teamcity:push", "'teamcity:30 2 * * 1-5'"]


def test_each_build_gets_its_lanes_settings_and_secrets(project):
    builds = builds_of(project, FULL)
    nightly = builds["Nightly_linux"]
    assert nightly.passwords == {
        "API_KEY": "credentialsJSON:0a1b-2c",
        "OLD_KEY": "%secret.OLD_KEY%",
        "UPLOAD": "%secret.UPLOAD%",
    }
    assert set(builds["Lanes"].passwords) == {"COVERAGE", "DEPLOY", "UPLOAD"}
    setup = [nightly.step(f"Set-up {number}").script.splitlines()[-1] for number in (1, 2)]
    assert setup == ["pip install pytest", "date +%F"]
    assert nightly.block("requirements") == [LINUX, 'equals("env.POOL", "100%%")']
    assert "executionTimeoutMin = 90" in nightly.source
    assert "--private" in nightly.step("Save the default branch's cache").script
    mac = next(build for build in builds.values() if "macos" in build.name)
    assert mac.block("requirements") == [LINUX.replace("Linux", "Mac")]


def test_every_script_is_bash(project):
    for script in {step.script for build in builds_of(project, FULL).values() for step in build.steps}:
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_the_machines_of_a_matrix_share_a_template(project):
    config = """
        lanes:
          main: {ci: {os: [linux, macos]}, jobs: {tests: {run: date, python: ["3.12", 3.13t, pypy3.11]}}}
    """
    builds = builds_of(project, config)
    assert len({build.template for build in builds.values()} - {None}) == 2
    pypy = builds["Main_macos_pypy3_11"]
    assert pypy.name == "main (macos, PyPy 3.11)"
    assert list(pypy.parameters.values()) == ["main-macos-pypy3.11", "pypy3.11", "pypy3.11"]
    assert list(builds["Main_linux_3_13t"].parameters.values()) == ["main-linux-3.13t", "3.13t", "python3.13t"]
    assert len({name for build in builds.values() for name in build.caches}) == 6


def test_the_merge_is_set_up_only_for_its_own_jobs(project):
    config = """
        ci: {teamcity: {setup: echo project}}
        lanes:
          main:
            ci: {teamcity: {setup: echo main}}
            jobs: {tests: {run: date}}
          report:
            ci: {teamcity: {triggers: []}}
            require: {disk: 1GB}
            jobs:
              sum: {run: date, after: main/tests, python: "3.12"}
              show: {run: date, after: main/tests, container: localhost/sample}
    """
    builds = builds_of(project, config)
    with_jobs, without_jobs = builds["Lanes"], builds["Lanes_2"]
    setup = [step.script.splitlines()[-1] for step in with_jobs.steps if step.name.startswith("Set-up")]
    assert setup == ["echo project"]
    assert re.search(r"(?m)pipeline pythons .* 3\.12$", with_jobs.step("Prepare").script)
    assert with_jobs.block("requirements") == [LINUX, DOCKER]
    assert "freeDiskSpace" in with_jobs.source
    assert not any(step.name.startswith("Set-up") for step in without_jobs.steps)
    assert without_jobs.block("requirements") == [LINUX]


@pytest.mark.parametrize(
    ("version", "feature"), [("2025.11", "dockerRegistryConnections"), ("2024.07", "dockerSupport")]
)
def test_builds_with_containers_ask_for_docker_and_log_in(project, version, feature):
    builds = builds_of(project, CONTAINERS % version)
    assert f'version = "{version}"' in (project / SETTINGS).read_text()
    with_docker = [id for id, build in builds.items() if DOCKER in build.block("requirements")]
    assert with_docker == ["Main_linux", "Store_linux", "Wrapped_linux"]
    login = rf'{feature} {{ loginToRegistry = on {{ dockerRegistryId = "(.*)"'
    logins = {id: found[1] for id, build in builds.items() if (found := re.search(login, build.source))}
    assert logins == dict.fromkeys(with_docker, "PROJECT_EXT_1") | {"Push_linux": "PROJECT_EXT_2"}
    assert {id for id, build in builds.items() if "--private" in build.source} == set(logins)


def test_a_machines_container_holds_each_of_its_steps_and_disk_space_is_freed(project):
    builds = builds_of(project, CONTAINERS % "2025.07")
    for step in builds["Wrapped_linux"].steps:
        assert 'dockerImage = "localhost/sample"' in step.settings
        assert 'dockerRunParameters = "--user=1001"' in step.settings
        assert 'UV_PYTHON_INSTALL_DIR="$PWD/' in step.script or "/venv/bin/python" in step.script
    assert [id for id, build in builds.items() if "dockerImage" in build.source] == ["Wrapped_linux"]
    spaces = {id: re.findall(r'requiredSpace = "(\d+)"', build.source) for id, build in builds.items()}
    assert {id: space for id, space in spaces.items() if space} == {"Main_linux": [str(20 * 1000**3 + 3 * 1024**3)]}


def test_agents_can_be_chosen_by_any_comparison(project):
    config = """
        ci:
          teamcity:
            agents:
              linux:
                env.POOL: tests
                env.GPU: {exists: false}
                python.version: {noLessThanVer: 3.10, lessThanVer: 4}
        lanes:
          main:
            ci: {teamcity: {agents: {linux: {env.GPU: {exists: true}, agent.name: {matches: '^a\\d+%$'}}}}}
            jobs: {a: {run: date}}
    """
    builds = builds_of(project, config)
    assert builds["Main_linux"].block("requirements") == [
        LINUX,
        'equals("env.POOL", "tests")',
        'exists("env.GPU")',
        'noLessThanVer("python.version", "3.10")',
        'lessThanVer("python.version", "4")',
        r'matches("agent.name", "^a\\d+%%\$")',
    ]
    assert 'doesNotExist("env.GPU")' in builds["Lanes"].block("requirements")


@pytest.mark.parametrize(
    ("branches", "expected"),
    [("[main, 'v*', '-:v0*']", r"+:main\n+:v*\n-:v0*"), ("'-:drafts/*'", r"+:*\n-:drafts/*")],
)
def test_the_push_trigger_has_the_branch_filter(project, branches, expected):
    builds = builds_of(project, f"ci: {{teamcity: {{branches: {branches}}}}}\n{ONE_LANE}")
    assert builds["Lanes"].block("triggers") == [f'vcs {{ branchFilter = "{expected}" }}']


def test_cron_is_put_as_teamcity_counts(project):
    schedules = ["0 3 * * *", "0 3 1,15 * *", "0 3 * * 0,2-6/2", "0 3 1 * 5"]
    triggers = ", ".join(f"{{schedule: '{schedule}'}}" for schedule in schedules)
    config = f"ci: {{teamcity: {{triggers: [{triggers}]}}}}\n{ONE_LANE}"
    days = re.findall(r'(?s)dayOfMonth = "(.*?)".*?dayOfWeek = "(.*?)"', builds_of(project, config)["Lanes"].source)
    assert days == [("*", "?"), ("1,15", "?"), ("?", "1,3-7/2"), ("1", "?"), ("?", "6")]


def test_the_pom_names_the_server_as_a_repository(project):
    config = f"ci: {{teamcity: {{url: 'https://example.com/a&b/'}}}}\n{ONE_LANE}"
    pom = ElementTree.fromstring(generated(project, "teamcity", config, ".teamcity/pom.xml"))
    assert [url.text for url in pom.findall("repositories/repository/url")] == [
        "https://download.jetbrains.com/teamcity-repository",
        "https://example.com/a&b/app/dsl-plugins-repository",
    ]


def test_a_lane_can_do_without_the_cache(project):
    config = "lanes: {main: {jobs: {a: {run: date}}}, fresh: {ci: {cache: false}, jobs: {a: {run: date}}}}"
    builds = builds_of(project, config)
    assert [id for id, build in builds.items() if build.caches or "caches save" in build.source] == ["Main_linux"]
    assert all("caches restore" in build.step("Prepare").script for build in builds.values())


def test_awkward_lane_names_get_builds_of_their_own(project):
    names, config = awkward_lanes()
    config += "  x: {jobs: {a: {run: date}}}\n"
    config += f"  {'z' * 30}: {{ci: {{spread: job}}, jobs: {{{'a' * 30}: {{run: date}}, b: {{run: date}}}}}}\n"
    merge, *machines = builds_of(project, config).values()
    assert len(merge.dependencies) == len(machines) == len(names) + 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("version: 2023.11", "from 2024.03 on"),
        ("version: latest", "a year and a month"),
        ("url: 'https://me:secret@example.com'", "has a login in it"),
        ("registries: ['https://example.com']", "the ids of connections"),
        ("env: {KEY: 'credentialsJSON:0a1b'}", "Move it to 'secrets'"),
        ("env: {TOKEN: text}", "TOKEN is a secret"),
        ("agents: {linux: {env.GPU: {exists: maybe}}}", "true or false"),
        ("agents: {linux: {env.GPU: {contain: x}}}", "contains"),
    ],
)
def test_settings_that_teamcity_would_misread_are_refused(project, settings, message):
    lanes = "lanes: {main: {jobs: {a: {run: date, secrets: [TOKEN]}}}}"
    assert message in error_of(project, f"ci: {{teamcity: {{{settings}}}}}\n{lanes}")
