"""Passes that group operators into functions, for one kernel or for an external compiler."""
