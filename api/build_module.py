"""What TVM's `relay.build_module` has that needs no compiler."""

from relay.ir.binding import bind_params_by_name
from relay.runtime.executor import create_executor

__all__ = ["bind_params_by_name", "create_executor"]
