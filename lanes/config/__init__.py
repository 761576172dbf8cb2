"""Reads `lanes.yaml` and the noxfile into one typed model. `load.load` is the entry point."""
