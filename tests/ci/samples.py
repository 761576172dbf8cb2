"""Configs that use every setting, and names that are hard to quote."""

import json

from tests.report.awkward import awkward_texts

FULL = """
    publish: {to: "https://example.com/store", token: UPLOAD}
    ci:
      install: git+https://example.com/lanes.git@v1
      github: {runs_on: {linux: ubuntu-24.04}, setup: pip install pytest, checkout: {fetch-depth: 0}, check: true}
      teamcity: {agents: {linux: {env.POOL: tests}}, setup: pip install pytest}
    lanes:
      main:
        shards: 3
        ci: {os: [linux, macos]}
        jobs:
          wheel: {run: "true", secrets: [INDEX]}
          unit: {run: [pytest], suite: pytest}
          coverage: {run: ls $LANES_NEEDS, after: unit, secrets: [COVERAGE]}
          deploy: {run: "true", needs: unit, secrets: [DEPLOY]}
          by-hand: {run: "true", opt_in: true, secrets: [PERSONAL]}
      docs:
        jobs:
          build: {run: "true", needs: main/wheel}
          rules: {assertions: {path: rules, server: my-server}}
      nightly:
        ci:
          timeout: 1h30m
          github:
            runs_on: {linux: [self-hosted, linux]}
            setup: [{name: Java, if: runner.os == 'Linux', run: "java -version\\n", env: {LIMIT: 1e3}}]
            triggers: {schedule: 30 2 * * 1-5}
            secrets: {API_KEY: NIGHTLY_KEY}
          teamcity:
            agents: {linux: {env.POOL: 100%}}
            setup: date +%F
            triggers: {schedule: 30 2 * * 1-5}
            secrets: {API_KEY: "credentialsJSON:0a1b-2c"}
        jobs:
          live:
            run: "true"
            opt_in: LIVE
            secrets: [API_KEY]
            matrix: {version: {from: exit 1}}
            overrides: [{only: {version: old}, secrets: [OLD_KEY]}]
      playground:
        jobs:
          try: {run: "true", local_only: true}
      elsewhere:
        ci: {os: []}
        jobs:
          other: {run: "true"}
"""


def generated(project, vendor, config, path):
    project.write("lanes.yaml", config)
    project.lanes("ci", vendor, expect=0)
    return (project / path).read_text()


def awkward_lanes():
    """Their names, and a config that defines them."""
    names = list(dict.fromkeys(["X", "1", "lanes", "y" * 200, *(f"x{text}" for text in awkward_texts(20))]))
    names = [name for name in names if "\0" not in name]
    keys = (json.dumps(name).replace("\\ud83d\\ude00", "😀") for name in names)
    return names, "lanes:\n" + "".join(f"  {key}: {{jobs: {{a: {{run: date}}}}}}\n" for key in keys)
