"""Parsing of text that may have errors, for `relay check` and the language server."""
