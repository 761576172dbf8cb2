"""Files that run in the tested environment: standard library only, Python 3.9 and later."""
