"""Presents a run's results: in the terminal, and in the files `junit.xml`, `result.json` and `report.html`."""
