"""Implements `lanes watch`, which starts a run with `--changed` whenever a file is saved."""
