"""Declarations of the operators, a module for each family. Every module here is loaded with the table."""
