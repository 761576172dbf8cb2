"""From the config and the command line to the jobs of one run. Planning starts no job."""
