"""Divides a project's jobs among the machines of a generated pipeline. The result is the same for every CI server.

The generators, each machine and the merge all compute the layout from the config, so it must not depend on the machine
that computes it.
"""
