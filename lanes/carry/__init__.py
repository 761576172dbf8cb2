"""Carries Lanes' state from one CI run to the next, in a folder that the CI server caches."""
