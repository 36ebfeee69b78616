"""Passes that compute in narrower floats, or in integers."""
