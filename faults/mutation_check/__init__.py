"""Checks `lanes run --changed` against plain pytest, on seeded mutations of real projects."""
