"""The command line: one thin module for each subcommand. No other package prints or exits."""
