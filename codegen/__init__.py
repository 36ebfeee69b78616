"""Lowers operators to loops that belong to no target. docs/architecture.md has the outline."""
