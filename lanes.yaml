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
  install: .[dev] # The sessions run in Lanes' own environment, and `setup` puts the same tools on the PATH.
  github:
    setup: [ci/system-packages, "pip install '.[dev]'"]
  teamcity:
    setup: [ci/system-packages, "pip install '.[dev]'"]

lanes:
  main:
    shards: 2

  compat:
    jobs:
      # Each cell turns one lower bound in its copy of pyproject.toml into a pin, and runs the tests that use it.
      oldest:
        matrix: {package: [nox, invoke, docker, pytest]}
        patches:
          - {file: pyproject.toml, regex: '"${{ matrix.package }}>=', to: '"${{ matrix.package }}=='}
        setup: |
          uv venv --quiet .venv
          uv pip install --quiet --python .venv --editable '.[dev]'
        run: [ci/compat, "${{ matrix.package }}"]
        suite: pytest
      # Lanes patches private parts of Nox, which any release may change. A new environment always gets the newest.
      newest-nox:
        workspace: copy
        setup: |
          uv venv --quiet .venv
          uv pip install --quiet --python .venv --upgrade-package nox --editable '.[dev]'
        run: [ci/compat, nox]
        suite: pytest

  trajectory:
    jobs:
      real-server:
        assertions: {path: trajectories/time, server: mcp-server-time}
      recorded:
        assertions: {path: examples/trajectory/rules, transcript: examples/trajectory/recorded.jsonl}
      first-run: # costs money, so it runs only when named
        agent:
          vendor: claude
          prompt: Following README.md, run the lanes of examples/quickstart. End with GREEN if they pass.
          args: [--allowedTools, "Bash(lanes:*)"]
        assertions: trajectories/first-run.yaml
        workspace: copy
        secrets: [ANTHROPIC_API_KEY]
        timeout: 10m
