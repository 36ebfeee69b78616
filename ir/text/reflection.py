"""What TVM's reflection needs to be told, or leaves unsaid, about objects in text and in metadata."""

import struct
from collections.abc import Mapping

from relay.ir.op import OPERATORS
from relay.ir.text.attrs_classes import WITH_INLINE_STRINGS

TENSOR_MAGIC = 0xDD5E40F096B4A13F
TENSOR_HEADER = struct.Struct("<QQiiiBBH")
"""Magic, reserved, device type, device id, rank, dtype code, bits, lanes."""
DTYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "e4m3_float": 6, "e5m2_float": 7}
SPAN_FIELDS = ("line", "end_line", "column", "end_column")

NEEDS_TYPE_KEY = frozenset(
    {"annotation.cast_hint", "annotation.compiler_begin", "annotation.compiler_end", "collapse_sum_to", "cumprod"}
    | {"cumsum", "dft", "dyn.expand_dims", "nn.avg_pool2d_grad", "nn.contrib_dense_pack", "nn.dilate"}
    | {"scatter_elements", "scatter_nd", "stft", "trilu", "unique", "vision.all_class_non_max_suppression"}
    | {"vision.get_valid_counts", "vision.non_max_suppression", "vision.proposal"}
    | {"vision.regular_non_max_suppression", "vision.roi_align", "vision.roi_pool"}
)
"""Operators whose attributes TVM reads only with an `attrs_type_key`."""

RENAMED = {
    "_contrib_reverse_reshape": "contrib_reverse_reshape",
    "contrib.adaptive_avg_pool2d": "nn.adaptive_avg_pool2d",
    "contrib.adaptive_max_pool2d": "nn.adaptive_max_pool2d",
    "contrib.ndarray_size": "ndarray_size",
    "dyn.image.resize": "dyn.image.resize2d",
    "image.resize": "image.resize2d",
    "scatter": "scatter_elements",
    "scatter_add": "scatter_elements",
    "stop_fusion": "annotation.stop_fusion",
}
"""The names that operators had in older versions, with today's."""


def is_tvms(operator: str) -> bool:
    return operator in RENAMED or OPERATORS.is_built_in(operator)


def needs_metadata(operator: str, attrs: Mapping[str, object]) -> bool:
    """Whether TVM reads these attributes right only from a metadata section.

    It has two operators registered under the wrong class, and reads a boxed `True` in text as the integer 1.
    """
    if operator in ("cumprod", "cumsum", "dft"):
        return bool(attrs.get("exclusive") or attrs.get("inverse"))
    return operator in ("nn.avg_pool2d_grad", "nn.contrib_dense_pack")


_ALWAYS_NEEDED = frozenset(
    {"a_max", "a_min", "assert_shape", "axes", "begin", "const_shape", "crops", "debug_func", "end", "eps"}
    | {"ignore_index", "index_map", "k", "newshape", "out_shape", "output_shape", "pad_width", "paddings", "pool_size"}
    | {"repeats", "reps", "scale_d", "scale_h", "scale_w", "shape", "units", "dst_virtual_device", "src_virtual_device"}
)
_NEEDED_BY = {
    "annotation.cast_hint": "dtype",
    "arange": "dtype",
    "dyn.strided_slice": "strides",
    "expand_dims": "axis",
    "memory.alloc_storage": "virtual_device",
    "nn.l2_normalize": "axis",
    "qnn.dequantize": "out_dtype",
    "qnn.quantize": "out_dtype",
    "qnn.simulated_dequantize": "out_dtype",
    "strided_slice": "strides",
    "vision.get_valid_counts": "score_threshold",
    "vision.multibox_transform_loc": "variances",  # Its default there is rounded to float32.
}


def is_needed(operator: str, attribute: str) -> bool:
    """Whether TVM refuses a call that leaves the attribute out, although it has a default here."""
    return attribute in _ALWAYS_NEEDED or _NEEDED_BY.get(operator) == attribute


_BOXED = frozenset(
    {"batch_axis", "batch_dims", "channels", "exclusive", "index_rank", "indices_or_sections", "inverse", "k"}
    | {"lhs_end", "num_samples", "repeats", "rhs_end", "seq_axis", "stride", "units"}
)
_BOXED_AXIS = ("Gather", "Repeat", "Reverse", "Scanop", "Scatter", "ScatterAdd", "ScatterElements", "Stack", "Take")
_BOXED_IN = {
    *((f"relay.attrs.{kind}Attrs", "axis") for kind in _BOXED_AXIS),
    ("relay.attrs.GetValidCountsAttrs", "score_threshold"),
}


def is_boxed(attrs_class: str, attribute: str) -> bool:
    """Whether a scalar attribute is stored as the index of a node. The JSON does not tell that from a number."""
    return attribute in _BOXED or (attrs_class, attribute) in _BOXED_IN


def is_inline(type_key: str, field: str, value: object) -> bool:
    """Whether a field of an object that we write is stored in place, and not as a node."""
    if isinstance(value, str) and type_key in WITH_INLINE_STRINGS:
        return not (field == "out_layout" and "Pool" in type_key)
    return field.endswith("dtype") or (isinstance(value, int | float) and not is_boxed(type_key, field))
