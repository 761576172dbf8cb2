"""Lanes' own side of `--changed`. The `reuse_*` modules of `lanes.injected` check and write the records in pytest."""
