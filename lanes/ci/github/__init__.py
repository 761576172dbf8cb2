"""The reporter and the workflow generator for GitHub Actions."""
