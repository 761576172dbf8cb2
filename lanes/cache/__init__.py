"""The result cache: a job that passed need not run again until something that it depends on changes."""
