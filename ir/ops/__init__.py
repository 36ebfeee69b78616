"""Declarations of the operators, a module for each family. Every module here is loaded with the table."""

from relay.ir.op import OPERATORS

OPERATORS.load_built_ins()
