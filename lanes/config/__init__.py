"""`lanes.yaml` and the noxfile, read into one typed model."""
