"""The reporter and the settings generator for TeamCity."""
