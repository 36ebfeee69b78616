"""Relay: read, print, check and run it."""
