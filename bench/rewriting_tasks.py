"""`rewriting_tasks.py PROGRAM` prints the seconds of each task as JSON, and saves each result beside the program.

It is written for TVM, and runs unchanged under `relay.as_tvm`.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import tvm
from tvm import relay
from tvm.relay import transform
from tvm.relay.dataflow_pattern import DFPatternCallback, is_op, is_tuple_get_item, rewrite, wildcard

_SECONDS_FOR_EACH_TASK = 0.7


def batch_norm(data):
    return is_tuple_get_item(is_op("nn.batch_norm")(data, wildcard(), wildcard(), wildcard(), wildcard()), 0)


class ExpandBatchNorm(DFPatternCallback):
    def __init__(self):
        super().__init__(require_type=True)
        self.pattern = batch_norm(wildcard())

    def callback(self, pre, post, node_map):
        data, gamma, beta, mean, variance = post.tuple_value.args
        scale = gamma / relay.sqrt(variance + relay.const(2e-5))
        return data * relay.expand_dims(scale, 1, 2) + relay.expand_dims(beta - mean * scale, 1, 2)


class ReluToClip(DFPatternCallback):
    def __init__(self):
        super().__init__()
        self.data = wildcard()
        self.pattern = is_op("nn.relu")(self.data)

    def callback(self, pre, post, node_map):
        return relay.clip(node_map[self.data][0], 0, 6)


def conv():
    return is_op("nn.conv2d")(wildcard(), wildcard())


CONV_NORM_RELU = is_op("nn.relu")(batch_norm(conv()))
TABLE = [
    ("npu.conv_norm_relu", CONV_NORM_RELU, lambda relu: relu.checked_type.dtype == "float32"),
    ("npu.conv_add", conv() + wildcard()),
    ("npu.conv", conv().has_attr({"groups": 1})),
    ("npu.dense", is_op("nn.bias_add")(is_op("nn.dense")(wildcard(), wildcard()), wildcard())),
]
tvm.ir.register_op_attr("nn.relu", "target.npu", lambda call: True)
SPLIT = [transform.AnnotateTarget("npu"), transform.MergeCompilerRegions(), transform.PartitionGraph()]


def on_main(change):
    return lambda mod: tvm.IRModule.from_expr(change(mod["main"]))


TASKS = {
    "rewrite, two callbacks": on_main(lambda main: rewrite([ExpandBatchNorm(), ReluToClip()], main)),
    "partition, one pattern": on_main(CONV_NORM_RELU.partition),
    "MergeComposite, four patterns": transform.MergeComposite(TABLE),
    "MergeComposite to PartitionGraph": tvm.transform.Sequential([transform.MergeComposite(TABLE), *SPLIT]),
}


def main(program):
    mod, seconds = transform.InferType()(relay.parse(program.read_text(encoding="utf-8"))), {}
    for name, task in TASKS.items():
        times = []
        while len(times) < 2 or sum(times) < _SECONDS_FOR_EACH_TASK:
            start = time.process_time()
            result = transform.InferType()(task(mod))
            times.append(time.process_time() - start)
        seconds[name] = statistics.median(times[1:])
        program.with_name(f"{name}.txt").write_text(result.astext(), encoding="utf-8")
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
