"""Uploads a run's reports and job folders to the folder, server or bucket that the config's `publish.to` names."""
