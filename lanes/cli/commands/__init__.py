"""One module for each subcommand of `lanes`."""
