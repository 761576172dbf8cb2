"""Reports runs to GitHub Actions, and generates the workflow for `lanes ci github`."""
