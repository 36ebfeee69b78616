"""Scans and sorts."""

import numpy as np
import pytest
from kernel_checks import agrees, random, tuple_of


@pytest.mark.parametrize("axis", [0, 1])
def test_scans_and_sorts(target, axis):
    x = (random(7, 150) * 3).round()
    x[2, [5, 90]] = np.nan
    results = [f"cumsum(%x, axis={axis})", f'cumprod(%x > -7f, axis={axis}, dtype="int32", exclusive=True)']
    results += [f"argsort(%x, axis={axis}, is_ascend={order})" for order in (True, False)]
    agrees(target, tuple_of([*results, f"topk(%x, k=3, axis={axis}).0"]), x=x)
