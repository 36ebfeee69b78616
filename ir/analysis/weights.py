"""A model's weights: which parameters they are, since Relay does not say, and what a file of them calls each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from relay.ir.nodes import Function, Var
from relay.ir.traversal import post_order
from relay.ir.types import TensorType


def guess_data_params(params: Sequence[Var]) -> list[Var]:
    """The first parameter, and the int32 and int64 tensors that directly follow it, such as token ids and masks."""
    return [*params[:1], *takewhile(_holds_indices, params[1:])]


def _holds_indices(param: Var) -> bool:
    return isinstance(param.known_type, TensorType) and param.known_type.dtype in ("int32", "int64")


def recover_unprinted_names(function: Function, module: Iterable[Function] = ()) -> dict[str, str]:
    """For parameters that TVM's printer may have renamed, the name in the text by the name in a file of weights.

    It prints `_param_1` as `%v_param_1`, and `xs` as `%xs4` if other functions of the `module` have an `%xs`.
    """
    own = {param.name_hint for param in function.params}
    others = post_order(*(each for each in module if each is not function))
    taken = {node.name_hint for node in others if isinstance(node, Var)} - own
    candidates = defaultdict(set)
    for name in own:
        stems = (name[:end] for end in range(len(name.rstrip("0123456789")), len(name)))
        for stem in name, *filter(taken.__contains__, stems):
            candidates[stem].add(name)
            if stem.startswith("v") and not (stem[1:2].isalpha() and stem[1].isascii()):
                candidates[stem[1:]].add(name)
    return {stem: names.pop() for stem, names in candidates.items() if len(names) == 1 and stem not in own}


def as_printed(values: Mapping[str, Any], printed: Mapping[str, str]) -> dict[str, Any]:
    """`values` under the names that `recover_unprinted_names` found. An entry that already has such a name wins."""
    renamed = {printed[name]: value for name, value in values.items() if name in printed}
    return renamed | {name: value for name, value in values.items() if name not in printed}
