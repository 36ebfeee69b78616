"""Random draws. ONNX Runtime draws only float32 and float64, and takes logits only in float32."""

from functools import partial
from typing import Any

from relay.frontend.onnx_export.rule import OnnxNode, rule
from relay.frontend.onnx_types import to_element_type
from relay.ir import dtypes
from relay.ir.build import const
from relay.ir.composites.shapes import cast_to
from relay.ir.nodes import Expr
from relay.ir.types import TensorType


def _draw(op_type: str, result: TensorType, *inputs: Expr, dtype: str, **attrs: Any) -> Expr:
    wide = "float32" if dtypes.bits(result.dtype) < 32 else result.dtype
    stated = {name: value for name, value in attrs.items() if value is not None} | {"dtype": to_element_type(wide)}
    return cast_to(OnnxNode(op_type, inputs, result.with_dtype(wide), stated), result.dtype)


def _draw_shaped(op_type: str, result: TensorType, *data: Expr, **attrs: Any) -> Expr:
    if attrs.get("shape") == ():  # ONNX's helper cannot tell the type of an empty list.
        data, attrs["shape"] = (const(0, "float32"),), None
    return _draw(f"{op_type}Like" if data else op_type, result, *data, **attrs)


rule("random.draw_uniform", "random.draw_uniform_like")(partial(_draw_shaped, "RandomUniform"))
rule("random.draw_normal", "random.draw_normal_like")(partial(_draw_shaped, "RandomNormal"))


@rule("random.draw_multinomial")
def multinomial(result: TensorType, logits: Expr, *, num_samples: int, **attrs: Any) -> Expr:
    return _draw("Multinomial", result, cast_to(logits, "float32"), sample_size=num_samples, **attrs)
