"""The executor for jobs that have a container or services."""
