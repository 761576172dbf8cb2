import re
from xml.etree import ElementTree

from lanes.ci.teamcity.kotlin import verbatim_string
from tests.ci.samples import FULL, arguments_of, awkward_lanes, generated
from tests.ci.teamcity.builds import build_types, value
from tests.report.awkward import awkward_texts


def builds_of(project, config):
    ElementTree.fromstring(generated(project, "teamcity", config, ".teamcity/pom.xml"))
    return build_types(project.root)


def test_any_text_is_one_kotlin_string_without_a_parameter():
    for text in awkward_texts(500):
        assert value(verbatim_string(text)) == text


def test_each_trigger_starts_a_merge_of_its_lanes(project):
    builds = builds_of(project, FULL)
    every_change = [*(f"Main_{system}_{shard}" for system in ("linux", "macos") for shard in (1, 2, 3)), "Docs_linux"]
    assert {build.name: build.dependencies for build in builds.values() if build.dependencies} == {
        "Lanes": [*every_change, "Nightly_linux"],
        "Lanes (push)": every_change,
        "Lanes (30 2 * * 1-5)": ["Nightly_linux"],
    }
    assert [id for id, build in builds.items() if "triggers {" in build.source] == ["Lanes_2", "Lanes_3"]


def test_each_build_gets_its_lanes_settings_and_secrets(project):
    builds = builds_of(project, FULL)
    nightly = builds["Nightly_linux"]
    assert nightly.passwords == {
        "API_KEY": "credentialsJSON:0a1b-2c",
        "OLD_KEY": "%secret.OLD_KEY%",
        "UPLOAD": "%secret.UPLOAD%",
    }
    assert set(builds["Main_macos_2"].passwords) == {"INDEX", "UPLOAD"}
    assert set(builds["Lanes"].passwords) == {"COVERAGE", "DEPLOY", "UPLOAD"}
    assert [script.splitlines()[-1] for _, script in nightly.steps[1:3]] == ["pip install pytest", "date +%F"]
    assert 'equals("env.POOL", "100%%")' in nightly.source
    assert "executionTimeoutMin = 90" in nightly.source
    assert '"Mac"' in builds["Main_macos_2"].source


def test_cron_is_put_as_teamcity_counts(project):
    schedules = ["0 3 * * *", "0 3 1,15 * *", "0 3 * * 0,2-6/2", "0 3 1 * 5"]
    triggers = ", ".join(f"{{schedule: '{schedule}'}}" for schedule in schedules)
    config = f"ci: {{teamcity: {{triggers: [{triggers}]}}}}\nlanes: {{main: {{jobs: {{a: {{run: date}}}}}}}}"
    days = re.findall(r'(?s)dayOfMonth = "(.*?)".*?dayOfWeek = "(.*?)"', builds_of(project, config)["Lanes"].source)
    assert days == [("*", "?"), ("1,15", "?"), ("?", "1,3-7/2"), ("1", "?"), ("?", "6")]


def test_awkward_lane_names_arrive_unchanged(project):
    names, config = awkward_lanes()
    _, *machines = builds_of(project, config).values()
    assert arguments_of(build.steps[1][1] for build in machines) == names
