"""Uploads a run's reports and job folders to the folder or server that the config's `publish.to` names."""
