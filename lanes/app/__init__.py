"""Puts the parts together: load, plan, preflight, run, report. Every front calls this."""
