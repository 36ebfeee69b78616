"""Passes between shared nodes and `let`s."""
