"""An entry for `PYTHONPATH`. Its package `nox` is imported in place of the real one, and activates `nox_hook`."""
