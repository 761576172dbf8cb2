"""Pipelines for CI servers, generated from the lanes."""
