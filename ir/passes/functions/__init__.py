"""Passes that inline, lift, specialise and remove functions."""
