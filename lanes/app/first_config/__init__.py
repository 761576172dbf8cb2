"""Writes a project's first `lanes.yaml` for `lanes init`. Each `from_*` module proposes the jobs for one tool."""
