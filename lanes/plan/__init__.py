"""Turns the config and the command line into a plan: the jobs of one run, in order. Planning starts no job."""
