"""A module as `expect-text` holds it: with no header and no comments, and with tensors as literals."""

import re
from hashlib import sha256

from relay.interp.display import show
from relay.ir.attrs import MetaRef
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, OmittedConstant
from relay.ir.text.printer import astext
from relay.ir.traversal import rewrite

_MOST_ELEMENTS = 200


def format_listing(module: IRModule) -> str:
    literals: list[str] = []

    def plain(_: Expr, node: Expr) -> Expr:
        if not isinstance(node, Constant):
            return node.with_children(node.children)
        # A summary leaves elements out, so a digest stands for them.
        digest = f" /* sha256={sha256(node.raw).hexdigest()[:16]} */" if node.array.size > _MOST_ELEMENTS else ""
        literals.append(show(node.array, _MOST_ELEMENTS) + digest)
        return OmittedConstant(MetaRef("golden.Literal", len(literals) - 1), None)

    bare = IRModule(type_definitions=module.type_definitions)
    for var in module:
        bare[var] = rewrite(module[var], plain)
    text = astext(bare, header=False, metadata=False, labels=False)
    return re.sub(r"meta\[golden\.Literal\]\[(\d+)\]", lambda mark: literals[int(mark[1])], text).strip("\n")
