"""What describes an external compiler to the partitioning passes."""

from relay.left_out import advise
from relay.op.contrib.register import get_pattern_table as get_pattern_table
from relay.op.contrib.register import register_pattern_table as register_pattern_table

advise(globals())
