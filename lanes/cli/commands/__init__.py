"""One module for each subcommand of `lanes`. `lanes/cli/parser.py` says what each module must provide."""
