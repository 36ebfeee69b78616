"""Retired operators, as the ones that replaced them."""

from functools import partial

from relay.ir.build import call
from relay.ir.composite import composite

composite("scatter")(partial(call, "scatter_elements"))
