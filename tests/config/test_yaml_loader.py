import sys

# This starts Lanes as it would start with a PyYAML that was built without libyaml.
WITHOUT_LIBYAML = (
    sys.executable,
    "-c",
    "import runpy, sys; sys.modules['yaml._yaml'] = None; import yaml; assert not yaml.__with_libyaml__;"
    "runpy.run_module('lanes', run_name='__main__')",
)


def test_a_config_is_read_without_libyaml(project):
    project.jobs("a: &a {run: [test, 3.10, '=', '3.10'], nox: null}\nb: {<<: *a}")
    assert project.run(program=WITHOUT_LIBYAML, expect=0).outcomes == {"main/a": "passed", "main/b": "passed"}


def test_invalid_yaml_is_located_without_libyaml(project):
    project.write("lanes.yaml", "lanes:\n  main: a: b\n")
    assert "lanes.yaml:2: this is not valid YAML" in project.run(program=WITHOUT_LIBYAML, expect=2).stderr
