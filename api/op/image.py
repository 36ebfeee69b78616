"""Builders of the `image.` operators."""

from relay.ir.declaration import REQUIRED
from relay.op.signatures import builder, publish

affine_grid = builder("image.affine_grid", target_shape=None)
crop_and_resize = builder("image.crop_and_resize", layout=REQUIRED, extrapolation_value=0, out_dtype=None)
dilation2d = builder("image.dilation2d")
grid_sample = builder("image.grid_sample")
resize1d = builder("image.resize1d", size=REQUIRED, rounding_method="", out_dtype=None)
resize2d = builder("image.resize2d", size=REQUIRED, rounding_method="", out_dtype=None)
resize3d = builder("image.resize3d", size=REQUIRED, rounding_method="", out_dtype=None)


__all__ = publish(globals())
