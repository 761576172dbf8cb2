# yaml-language-server: $schema=lanes.schema.json
# The jobs that are Nox sessions are in noxfile.py.
suites:
  tests:
    runner: pytest
    split:
      compat: ["tests/workspace/*"]
      trajectory: ["tests/trajectory/*"]
      main: rest

ci:
  install: .
  github:
    setup: ["pip install '.[dev]'"]
  teamcity:
    setup: ["pip install '.[dev]'"]

lanes:
  main:
    shards: 2
