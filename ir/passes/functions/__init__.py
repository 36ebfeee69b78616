"""Passes that inline, lift and specialise functions."""
