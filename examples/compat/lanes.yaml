lanes:
  compat:
    jobs:
      # Each cell pins click in its own copy of pyproject.toml. From 8.2.0 on, one test fails.
      click:
        matrix: {click: [8.0.4, 8.1.0, 8.1.3, 8.1.7, 8.1.8, 8.2.0, 8.2.1, 8.3.1]}
        patches:
          - {file: pyproject.toml, regex: 'click>=[\d.]+', to: 'click==${{ matrix.click }}'}
        caches: [.venv]
        setup: |
          test -e .venv/bin/pip || python3 -m venv .venv
          .venv/bin/pip install --quiet . pytest
        run: [.venv/bin/pytest]
        suite: pytest

  release:
    jobs:
      wheel:
        workspace: copy
        run: [python3, -m, pip, wheel, --quiet, --no-deps, --wheel-dir, dist, .]
        artifacts: ["dist/*.whl"]

      # Every cell checks the same wheel, and the report gives its SHA-256.
      check:
        needs: [wheel]
        matrix: {click: [8.0.4, 8.1.8]}
        workspace: copy
        setup: |
          python3 -m venv .venv
          .venv/bin/pip install --quiet "$LANES_NEEDS"/wheel/dist/*.whl "click==$MATRIX_CLICK" pytest
        run: [.venv/bin/pytest]
        suite: pytest
