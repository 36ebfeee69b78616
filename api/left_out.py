"""The names of TVM's that are left out on purpose, with what to use in their place."""

from typing import Any, NoReturn

_NO_COMPILER = "there is no TE, TIR or schedule here; give an operator a NumPy kernel with relay.register_op"
AOT_EXECUTOR = 'Executor("aot", {"interface-api": "c", "unpacked-api": True})'
_NO_LIBRARY = "TVM's run-time is not here; use export_library and load_module, or export_model_library_format for C"
_NO_PROJECT = "add the sources from export_model_library_format to your firmware, or run on the target cortex-m4"
_NO_CODEGEN = "partition with a pattern table of your own, and give it relay.register_compiler or register_c_generator"
_NO_TUNING = "there are no schedules to tune; relay.build needs no log"
_NO_FFI = "there is no C++ to call; relay.register_op and relay.register_compiler take Python functions"
_NO_RELATIONS = "an operator's type rule is a Python function; see relay.register_op"
_ONE_TARGET = "a program runs on one target, which plans its own memory"
_NO_SPARSITY = "build the sparse weights yourself, and call relay.nn.sparse_dense"
_OWN_REWRITE = "write the rewrite with relay.dataflow_pattern"

# "*" stands for every name that a module lacks.
_ADVICE = {
    "relay": {
        "quantize": "quantize the model in its own framework, and import it with relay.frontend",
        "data_dep_optimization": _NO_SPARSITY,
        "dyn": "a builder picks the dyn. operator when it is given an expression, as in relay.reshape(x, shape)",
        "memory_plan": _ONE_TARGET,
        "ShapeVar": "a named dimension is a relay.SizeVar",
        "collage te topi": _NO_COMPILER,
        "TypeRelation TypeConstraint": _NO_RELATIONS,
        "SequentialSpan": "a node has one Span",
    },
    "relay.analysis": {
        "count_layers": "count calls with list_op_freqs",
        "search_fc_transpose sparse_conv2d sparse_dense": _NO_SPARSITY,
        "_ffi_api": _NO_FFI,
    },
    "relay.backend": {"contrib": _NO_CODEGEN, "*": _NO_LIBRARY},
    "relay.testing": {
        "dcgan densenet dqn inception_v3 lstm resnet_3d squeezenet synthetic yolo_detection darknet tf tflite": (
            "there are resnet, mobilenet, vgg and mlp; import other models with relay.frontend"
        ),
        "py_converter run_as_python to_python": "use relay.create_executor",
        "layers": "use relay.nn, whose weights need no types",
        "Constant Initializer Xavier": "give create_workload a function that fills an array, or none for Xavier",
        "fixture main parameter parameters parametrize_targets uses_gpu": "use pytest's own",
    },
    "relay.target": {
        "arm_cpu hexagon mali rasp riscv_cpu rocm": "the targets are llvm, native, c, cuda and cuda-sim",
        "VirtualDevice make_compilation_config": _ONE_TARGET,
        "codegen generic_func override_native_generic_func": _NO_COMPILER,
    },
    "relay.tir": {"*": _NO_COMPILER},
    "relay.op": {
        "register_compute register_schedule register_strategy register_shape_func strategy OpStrategy": _NO_COMPILER,
        "register_alter_op_layout": "use relay.transform.ConvertLayout",
        "register register_stateful": "use relay.register_op",
        "register_external_compiler": "use relay.register_compiler",
        "register_mixed_precision_conversion": "declare the operator with relay.ir.op.operator(precision=...)",
        "memory vm": _ONE_TARGET,
    },
    "relay.op.contrib": {"arm_compute_lib bnns clml coreml cutlass dnnl libtorch mrvl tensorrt vitis_ai": _NO_CODEGEN},
    "relay.qnn": {"strategy": _NO_COMPILER, "requantize_config": "give rounding and compute_dtype to qnn.requantize"},
    "relay.transform": {
        "AlterOpLayout": "it follows a schedule's wishes; choose layouts with ConvertLayout",
        "ToCPS to_cps un_cps": "nothing here needs continuations; ToANormalForm makes the order of evaluation explicit",
        "Defunctionalization": "closures run as they are; LambdaLift makes them globals",
        "LazyGradientInit": "relay.transform.gradient already leaves out the zeros that it does not need",
        "PlanDevices ManifestLifetimes CollagePartition": _ONE_TARGET,
        "Conv2dToSparse Conv2dToSparse2 DenseToSparse": _NO_SPARSITY,
        "BatchingOps CanonicalizeCast EtaExpand SimplifyFCTranspose SplitArgs recast": _OWN_REWRITE,
        "ChangeBatch FlexibleShapeDispatch": "make the dimension relay.Any(), and one program serves every size",
        "FirstOrderGradient": "use relay.transform.gradient",
        "FoldConstantExpr ToANormalFormExpr": "run the pass on relay.IRModule.from_expr(expr)",
    },
    "relay.frontend": {
        "from_tensorflow from_keras": "convert the model to TFLite or ONNX, and use from_tflite or from_onnx",
        "from_caffe from_caffe2 from_coreml from_darknet from_mxnet from_oneflow from_paddle": (
            "convert the model to ONNX, and use from_onnx"
        ),
    },
    # The modules of `relay.as_tvm`.
    "tvm": {
        "arith build lower script te topi": _NO_COMPILER,
        "auto_scheduler autotvm meta_schedule": _NO_TUNING,
        "rpc": _NO_LIBRARY,
        "cl ext_dev hexagon metal opencl rocm vulkan": "the devices are relay.cpu() and relay.device('cuda', 0)",
        "ConstantMemoryPools ConstantPoolInfo": "constants are in the generated source, in the section .rodata.tvm",
        "relax": "this is Relay; export a model to Relax with relay.to_onnx",
        "register_object": _NO_FFI,
    },
    "tvm._ffi": {"*": _NO_FFI},
    "tvm.contrib": {
        "cc debugger ndk nvcc": _NO_LIBRARY,
        "relay_viz": "use the command relay graph",
        "target": "use relay.to_onnx",
    },
    "tvm.driver.tvmc": {
        "autotuner tune": _NO_TUNING,
        "micro": _NO_PROJECT,
        "run runner": "use the command relay run, or a GraphModule",
    },
    "tvm.micro": {"*": _NO_PROJECT},
    "tvm.ir": {"EnvFunc TypeRelation TypeConstraint": _NO_RELATIONS, "register_intrin_lowering": _NO_COMPILER},
    "tvm.runtime": {"Module executor system_lib": _NO_LIBRARY, "PackedFunc": _NO_FFI},
}


def find_advice(module: str, name: str) -> str | None:
    """What to use for `name` of `module`, if it is left out on purpose, or lies within something that is."""
    for names, text in _ADVICE.get(module, {}).items():
        if name in names.split() or (names == "*" and not name.startswith("_")):
            return text
    parent, _, last = module.rpartition(".")
    return find_advice(parent, last) if parent and not name.startswith("_") else None


def missing_name(module: str, name: str) -> AttributeError:
    """The error for a name that `module` lacks."""
    message = f"module {module!r} has no attribute {name!r}"
    instead = find_advice(module, name)
    return AttributeError(f"{message}, which is left out on purpose: {instead}" if instead else message)


def advise(namespace: dict[str, Any], module: str = "") -> None:
    """Makes a module raise `missing_name`. Unlike a `def __getattr__`, it leaves type checkers to catch wrong names."""

    def missing(name: str) -> NoReturn:
        raise missing_name(module or namespace["__name__"], name)

    namespace["__getattr__"] = missing
