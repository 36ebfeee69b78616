"""The derivatives of operators, one module for each family. See `relay.ir.gradient.rule`."""
