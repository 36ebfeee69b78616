"""Questions about programs, under the names that TVM's `relay.analysis` gives them."""

from relay.fronts.calibration import get_calibration_data
from relay.fronts.extraction import (
    extract_fused_functions,
    extract_intermediate_expr,
    list_fake_quantized_op_freqs,
)
from relay.ir.analysis.call_graph import CallGraph
from relay.ir.analysis.contents import (
    all_dtypes,
    all_type_vars,
    all_vars,
    bound_type_vars,
    bound_vars,
    check_constant,
    free_type_vars,
    get_total_mac_number,
    list_op_freqs,
    post_order_visit,
    well_formed,
)
from relay.ir.analysis.features import Feature, detect_feature
from relay.ir.analysis.kinds import check_kind
from relay.ir.inference.coverage import unmatched_cases
from relay.ir.passes.normal_forms.basic_blocks import check_basic_block_normal_form
from relay.ir.passes.partitioning.regions import AnnotatedRegionSet
from relay.ir.variables import free_vars
from relay.left_out import advise

__all__ = [
    "AnnotatedRegionSet",
    "CallGraph",
    "Feature",
    "all_dtypes",
    "all_type_vars",
    "all_vars",
    "bound_type_vars",
    "bound_vars",
    "check_basic_block_normal_form",
    "check_constant",
    "check_kind",
    "detect_feature",
    "extract_fused_functions",
    "extract_intermdeiate_expr",
    "extract_intermediate_expr",
    "free_type_vars",
    "free_vars",
    "get_calibration_data",
    "get_total_mac_number",
    "list_fake_quantized_op_freqs",
    "list_op_freqs",
    "post_order_visit",
    "unmatched_cases",
    "well_formed",
]

extract_intermdeiate_expr = extract_intermediate_expr  # TVM's spelling.

advise(globals())
