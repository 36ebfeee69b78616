"""Transformations of modules. Each checks its argument, leaves it alone, and returns a new, checked module."""
