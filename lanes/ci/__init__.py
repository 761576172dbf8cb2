"""Supports CI servers. The package for each server has a reporter for runs, and a generator for `lanes ci`."""
