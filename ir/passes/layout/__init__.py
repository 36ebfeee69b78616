"""Gives convolutions and pools other layouts, and lets the operators around them follow."""

from collections.abc import Mapping, Sequence
from functools import partial

from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.op import Op
from relay.ir.passes.layout.converter import LayoutConverter
from relay.ir.passes.layout.requests import LayoutConfig
from relay.ir.passes.rewriter import rewrite_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=3, required=["CanonicalizeOps"])
def ConvertLayout(module: IRModule, desired_layouts: Mapping[str, Sequence[str]]) -> IRModule:
    """Gives each operator that is named the layouts of its data and its kernel: `{"nn.conv2d": ["NHWC", "default"]}`.

    The operators after it work in the new layout as far as they can. Parameters and results keep their shapes.
    """
    if not isinstance(desired_layouts, Mapping):
        raise RelayError(f"desired_layouts must map operators to lists of layouts, not be {desired_layouts!r}")
    for name, layouts in desired_layouts.items():
        Op.get(name)
        if not (isinstance(layouts, list | tuple) and layouts and all(isinstance(each, str) for each in layouts)):
            raise RelayError(f'the layouts of {name} must be a list, such as ["NHWC", "default"], not {layouts!r}')
    skipped = LayoutConfig.current.skip_layers if LayoutConfig.current else ()
    return rewrite_module(module, partial(LayoutConverter, desired=desired_layouts, skipped=skipped))
