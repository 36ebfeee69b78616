"""Pattern tables, under the module path that TVM gives them."""

from relay.ir.dataflow.tables import get_pattern_table as get_pattern_table
from relay.ir.dataflow.tables import register_pattern_table as register_pattern_table
