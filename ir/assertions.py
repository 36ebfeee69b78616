"""Structural equality as an assertion, for tests."""

from relay.ir.equality import Program, first_difference, structural_equal


def assert_structural_equal(lhs: Program, rhs: Program, map_free_vars: bool = False) -> None:
    """Raises ValueError, as TVM does, with the first difference between two programs."""
    if structural_equal(lhs, rhs, map_free_vars):
        return
    definition, left, right = first_difference(lhs, rhs, map_free_vars) or (None, lhs, rhs)
    raise ValueError(f"the programs differ{f' in {definition}' if definition else ''}, at\n{left}\nand\n{right}")
