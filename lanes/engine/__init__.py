"""Runs a plan. It knows no CI vendor, no test runner and no Docker."""
