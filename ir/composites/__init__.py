"""Definitions of composite operators, a module for each family. Every module here is loaded on first use."""

from relay.ir.composite import COMPOSITES

COMPOSITES.load_built_ins()
