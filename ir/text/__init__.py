"""Relay text, from nodes."""
