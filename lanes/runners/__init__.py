"""Runners carry out the attempts of a job, and report the tests and problems that they found."""
