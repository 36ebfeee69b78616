"""A module for each command, with `configure(parser)` and `run(options) -> exit status`."""
