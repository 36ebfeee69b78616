"""Changes of layout."""

from functools import lru_cache
from typing import Any

import numpy as np

from relay.interp.kernel import kernel
from relay.ir.ops.layout import plan_relayout
from relay.ir.tensor import Array

_planned = lru_cache(maxsize=1024)(plan_relayout)


def relayout(data: Array, source: str, target: str) -> Array:
    """`data` in the layout `target`. It is a view where NumPy can make one."""
    if source == target:
        return data
    plan: Any = _planned(data.shape, source, target)
    data = data.transpose(plan.gather).reshape(plan.whole)
    if any(plan.fill):
        data = np.pad(data, [(0, count) for count in plan.fill])
    return data.reshape(plan.split).transpose(plan.scatter)


@kernel("layout_transform")
def layout_transform(data: Array, *, src_layout: str, dst_layout: str) -> Array:
    return relayout(data, src_layout, dst_layout)
