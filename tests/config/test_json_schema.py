import json

import jsonschema
import pytest
import yaml

from lanes.config.json_schema import schema
from tests.support import REPOSITORY


def test_the_committed_schema_is_the_generated_one():
    jsonschema.Draft7Validator.check_schema(schema())
    assert json.loads((REPOSITORY / "lanes.schema.json").read_text()) == schema(), "run: nox -s generate"


@pytest.mark.parametrize(
    "path",
    [REPOSITORY / "lanes.yaml", *sorted(REPOSITORY.glob("examples/*/lanes.yaml"))],
    ids=lambda path: path.parent.name if path.parent != REPOSITORY else "own",
)
def test_it_accepts_real_configs(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), schema())


@pytest.mark.parametrize(
    "job", [{"timout": "5m"}, {"retries": "many"}, {"os": "beos"}, {"overrides": [{"retries": 1}]}]
)
def test_it_marks_mistakes(job):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"lanes": {"main": {"jobs": {"a": {"run": "x", **job}}}}}, schema())
