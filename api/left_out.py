"""The names of TVM's that are left out on purpose, with what to use in their place."""

_NO_COMPILER = "there is no TE, TIR or schedule here; give an operator a NumPy kernel with relay.register_op"

_ADVICE = {
    "relay": {
        "quantize": "quantize the model in its own framework, and import it with relay.frontend",
        "data_dep_optimization": "build the sparse weights yourself, and call relay.nn.sparse_dense",
        "collage te topi": _NO_COMPILER,
    },
    "relay.op": {
        "register_compute register_schedule register_strategy register_shape_func strategy OpStrategy": _NO_COMPILER,
        "register_alter_op_layout": "use relay.transform.ConvertLayout",
        "register": "use relay.register_op",
    },
    "relay.transform": {
        "AlterOpLayout": "it follows a schedule's wishes; choose layouts with ConvertLayout",
        "ToCPS to_cps un_cps": "nothing here needs continuations; ToANormalForm makes the order of evaluation explicit",
        "Defunctionalization": "closures run as they are; LambdaLift makes them globals",
        "LazyGradientInit": "relay.transform.gradient already leaves out the zeros that it does not need",
        "PlanDevices ManifestLifetimes CollagePartition": "a program runs on one target, which plans its own memory",
    },
    "relay.frontend": {
        "from_pytorch": "export the model with torch.onnx.export, and use from_onnx",
        "from_tensorflow from_keras": "convert the model to TFLite or ONNX, and use from_tflite or from_onnx",
        "from_caffe from_caffe2 from_coreml from_darknet from_mxnet from_oneflow from_paddle": (
            "convert the model to ONNX, and use from_onnx"
        ),
    },
}


def missing_name(module: str, name: str) -> AttributeError:
    """The error for a name that `module` lacks."""
    message = f"module {module!r} has no attribute {name!r}"
    for names, advice in _ADVICE.get(module, {}).items():
        if name in names.split():
            return AttributeError(f"{message}, which is left out on purpose: {advice}")
    return AttributeError(message)
