"""TVM's module paths, and what each is here. Any other `tvm.relay.X` is `relay.X`."""

ALIASES = {
    "tvm._ffi.base": "tvm.error",
    "tvm.container": "relay.container",
    "tvm.contrib.graph_executor": "relay.graph_executor",
    "tvm.contrib.graph_runtime": "relay.graph_executor",
    "tvm._ffi.registry": "tvm._ffi",
    "tvm.driver.tvmc.compiler": "relay.as_tvm.tvmc",
    "tvm.driver.tvmc.composite_target": "relay.as_tvm.tvmc",
    "tvm.driver.tvmc.frontends": "relay.as_tvm.tvmc",
    "tvm.driver.tvmc.model": "relay.as_tvm.tvmc",
    "tvm.instrument": "relay.instrument",
    "tvm.ir.adt": "relay.adt",
    "tvm.ir.affine_type": "tvm.ir",
    "tvm.ir.attrs": "tvm.ir",
    "tvm.ir.base": "tvm.ir",
    "tvm.ir.container": "relay.container",
    "tvm.ir.expr": "relay.expr",
    "tvm.ir.function": "tvm.ir",
    "tvm.ir.instrument": "relay.instrument",
    "tvm.ir.memory_pools": "relay.fronts.target_options",
    "tvm.ir.module": "relay.ir.module",
    "tvm.ir.op": "relay.ir.op",
    "tvm.ir.tensor_type": "relay.ty",
    "tvm.ir.transform": "relay.transform",
    "tvm.ir.type": "relay.ty",
    "tvm.micro.model_library_format": "relay.micro",
    "tvm.nd": "relay.as_tvm.nd",
    "tvm.parser": "relay.parser",
    "tvm.relay.analysis.analysis": "relay.analysis",
    "tvm.relay.backend.executor": "relay.backend",
    "tvm.relay.backend.runtime": "relay.backend",
    "tvm.relay.backend.vm": "relay.vm",
    "tvm.relay.op.nn.nn": "relay.op.nn",
    "tvm.relay.op.nn.utils": "relay.op.padding",
    "tvm.relay.testing.init": "relay.testing",
    "tvm.relay.transform.transform": "relay.transform",
    "tvm.runtime.container": "relay.container",
    "tvm.runtime.ndarray": "relay.as_tvm.nd",
    "tvm.runtime.vm": "relay.vm",
    "tvm.target": "relay.target",
    "tvm.target.target": "relay.target",
    "tvm.testing": "relay.testing",
    "tvm.tir": "relay.tir",
    "tvm.tir.expr": "relay.tir",
    "tvm.transform": "relay.transform",
}
"""Modules that are one of ours, or another of TVM's."""

_FUNCS = " ".join(f"{name}=relay.as_tvm.global_funcs:{name}" for name in ("get_global_func", "register_func"))
_POOLS = " ".join(
    f"{name}=relay.fronts.target_options:{name}"
    for name in ("PoolInfoProperties", "WorkspaceMemoryPools", "WorkspacePoolInfo")
)
FRONTS = {
    "tvm": f"DataType IRModule TVMError=RelayError cpu cuda=nd.cuda device gpu=nd.cuda {_FUNCS} {_POOLS}",
    "tvm._ffi": f"{_FUNCS} _init_api=relay.as_tvm.global_funcs:init_api",
    "tvm.contrib": "",
    "tvm.contrib.download": "download=relay.as_tvm.contrib:download "
    "download_testdata=relay.as_tvm.contrib:download_testdata",
    "tvm.contrib.utils": "TempDirectory=relay.as_tvm.contrib:TempDirectory tempdir=relay.as_tvm.contrib:TempDirectory",
    "tvm.driver": "",
    "tvm.driver.tvmc": "TVMCException=RelayError TVMCModel=relay.as_tvm.tvmc:TVMCModel "
    "compile=relay.as_tvm.tvmc:compile_model load=relay.as_tvm.tvmc:load_model",
    "tvm.error": "DiagnosticError=RelayError InternalError=RelayError OpAttributeInvalid=RelayError "
    "OpAttributeRequired=RelayError OpAttributeUnImplemented=RelayError OpError=RelayError "
    "OpNotImplemented=RelayError TVMError=RelayError",
    "tvm.ir": "Array Attrs=ir.Attrs BaseExpr=Expr BaseFunc=Function Constructor DictAttrs=ir.Attrs FuncType "
    "GlobalTypeVar GlobalVar IRModule IncompleteType Map Op RelayExpr=Expr RelayRefType=RefType SourceName Span "
    "TensorAffineType=transform.TensorAffineType TensorType TupleType Type TypeCall TypeData TypeKind TypeVar "
    "assert_structural_equal load_json make_node register_op_attr save_json structural_equal structural_hash",
    "tvm.micro": "export_model_library_format=micro.export_model_library_format",
    "tvm.relay.backend.interpreter": "ConstructorValue=DataValue RefValue=relay.interp.values:Reference",
    "tvm.relay.frontend.onnx": "from_onnx=frontend.from_onnx",
    "tvm.relay.frontend.tflite": "from_tflite=frontend.from_tflite",
    "tvm.runtime": "DataType Device=nd.Device NDArray=nd.NDArray ShapeTuple=Array String const=tir.const convert cpu "
    "cuda=nd.cuda device gpu=nd.cuda load_module=runtime.load_module load_param_dict save_param_dict",
    "tvm.runtime._ffi_api": "CSourceModuleCreate=relay.as_tvm.global_funcs:CSourceModuleCreate",
    # Scripts often import these and never use them.
    "tvm.auto_scheduler": "",
    "tvm.autotvm": "",
    "tvm.meta_schedule": "",
    "tvm.micro.testing": "",
    "tvm.micro.transport": "Transport=builtins:object TransportTimeouts=types:SimpleNamespace",
    "tvm.rpc": "",
    "tvm.te": "size_var=SizeVar var=SizeVar",
    "tvm.topi": "",
    "tvm.topi.utils": "get_const_int=builtins:int get_const_tuple=builtins:tuple",
}
"""Modules that gather names. `A=B` is `relay.B` called `A`, and `A=M:B` takes `B` from the module `M`."""
