"""Pass instruments, under the names of `tvm.ir.instrument`."""

from relay.ir.passes.pipeline.instruments import PassInstrument as PassInstrument
from relay.ir.passes.pipeline.instruments import PassPrintingInstrument as PassPrintingInstrument
from relay.ir.passes.pipeline.instruments import PassTimingInstrument as PassTimingInstrument
from relay.ir.passes.pipeline.instruments import PrintAfterAll as PrintAfterAll
from relay.ir.passes.pipeline.instruments import PrintBeforeAll as PrintBeforeAll
from relay.ir.passes.pipeline.instruments import pass_instrument as pass_instrument
