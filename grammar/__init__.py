"""Relay text, and TVM's JSON, to nodes."""
