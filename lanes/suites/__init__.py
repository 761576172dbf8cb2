"""Splits a test suite over lanes, shards and workers, and proves that every test ran exactly once."""
