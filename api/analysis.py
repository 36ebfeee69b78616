"""Questions about programs, under the names that TVM's `relay.analysis` gives them."""

from relay.fronts.calibration import get_calibration_data as get_calibration_data
from relay.fronts.extraction import extract_fused_functions as extract_fused_functions
from relay.fronts.extraction import extract_intermediate_expr as extract_intermediate_expr
from relay.fronts.extraction import list_fake_quantized_op_freqs as list_fake_quantized_op_freqs
from relay.ir.analysis.call_graph import CallGraph as CallGraph
from relay.ir.analysis.contents import all_dtypes as all_dtypes
from relay.ir.analysis.contents import all_type_vars as all_type_vars
from relay.ir.analysis.contents import all_vars as all_vars
from relay.ir.analysis.contents import bound_type_vars as bound_type_vars
from relay.ir.analysis.contents import bound_vars as bound_vars
from relay.ir.analysis.contents import check_constant as check_constant
from relay.ir.analysis.contents import free_type_vars as free_type_vars
from relay.ir.analysis.contents import get_total_mac_number as get_total_mac_number
from relay.ir.analysis.contents import list_op_freqs as list_op_freqs
from relay.ir.analysis.contents import post_order_visit as post_order_visit
from relay.ir.analysis.contents import well_formed as well_formed
from relay.ir.analysis.features import Feature as Feature
from relay.ir.analysis.features import detect_feature as detect_feature
from relay.ir.analysis.kinds import check_kind as check_kind
from relay.ir.inference.coverage import unmatched_cases as unmatched_cases
from relay.ir.passes.normal_forms.basic_blocks import check_basic_block_normal_form as check_basic_block_normal_form
from relay.ir.passes.partitioning.regions import AnnotatedRegionSet as AnnotatedRegionSet
from relay.ir.variables import free_vars as free_vars
from relay.left_out import advise

extract_intermdeiate_expr = extract_intermediate_expr  # TVM's spelling.

advise(globals())
