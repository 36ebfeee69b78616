"""The table of lowering rules, which serve every compiled target.

A rule takes the type of the result, the inputs as tensors (or tuples of them) and the attributes, which have passed the
type rule. It returns the result in the same form, or None to leave the call to its composite or to the host.
"""

from collections.abc import Callable
from typing import Any

from relay.ir.op import OperatorTable

RULES = OperatorTable[Callable[..., Any]]("a lowering rule for", __name__)
rule = RULES.register

RULES.load_built_ins()
