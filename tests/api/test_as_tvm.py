"""`relay.as_tvm`. It changes what `tvm` means for the whole process, so each test has its own."""

from textwrap import dedent

import pytest
from support import ROOT, run_python


def passes(script):
    finished = run_python("-c", "import relay.as_tvm\n" + dedent(script))
    assert finished.returncode == 0, finished.stderr


def test_every_path_and_name_is_one_of_ours():
    passes("""
        import importlib, sys
        import relay as ours
        from relay.as_tvm.paths import ALIASES, FRONTS
        from tvm import relay, te
        assert relay is ours and "numpy" not in sys.modules

        for path, home in ALIASES.items():
            exec(f"import {path} as found")
            assert found is importlib.import_module(home), path
        for path in FRONTS:
            exec(f"from {path} import *")
            module = sys.modules[path]
            assert all(getattr(module, name) is not None for name in dir(module)), path

        import tvm.relay.op.contrib.register
        from tvm.relay.expr_functor import ExprMutator
        assert ExprMutator is ours.ExprMutator and tvm.ir.IRModule is tvm.IRModule is ours.IRModule
        assert tvm.error.TVMError is ours.RelayError and tvm.cuda(1) == ours.device("cuda", 1)
        assert ours.op.__spec__.name == "relay.op" and tvm.__version__ == "0.19.0"
    """)


def test_a_script_runs_with_its_arguments_and_its_neighbours(tmp_path):
    (tmp_path / "model.py").write_text("from tvm import relay\nnet = relay.nn.relu(relay.var('x', shape=(2,)))")
    (tmp_path / "tool.py").write_text(
        dedent("""
        import sys, numpy, tvm, model
        import relay.as_tvm
        from tvm.contrib import graph_executor
        with tvm.transform.PassContext(opt_level=3):
            lib = tvm.relay.build(tvm.IRModule.from_expr(model.net), target=tvm.target.Target("llvm"))
        module = graph_executor.GraphModule(lib["default"](tvm.cpu(0)))
        module.run(x=tvm.nd.array(numpy.float32(sys.argv[1:])))
        print(__name__, module.get_output(0).numpy())
        sys.exit(3)
        """)
    )
    for program, folder in ([tmp_path / "tool.py"], None), (["-m", "tool"], tmp_path):
        finished = run_python("-m", "relay.as_tvm", *program, -1, 2, cwd=folder)
        assert (finished.returncode, finished.stdout) == (3, "__main__ [0. 2.]\n"), finished.stderr


@pytest.mark.parametrize(("arguments", "message"), [([], "SCRIPT ARGS"), (["absent.py"], "no script absent.py")])
def test_bad_usage(arguments, message):
    finished = run_python("-m", "relay.as_tvm", *arguments)
    assert finished.returncode == 2 and message in finished.stderr


def test_an_installed_tvm_is_hidden_unless_it_is_imported_already(tmp_path):
    (tmp_path / "tvm.py").write_text("")
    assert run_python("-c", "import relay.as_tvm, tvm; tvm.IRModule", cwd=tmp_path).returncode == 0
    assert "ImportError: TVM is already imported" in run_python("-c", "import tvm, relay.as_tvm", cwd=tmp_path).stderr


def test_a_name_that_fails_to_load_shows_the_cause():
    script = "import relay.as_tvm, numpy; del numpy.acos; from tvm.micro import export_model_library_format"
    assert "no attribute 'acos'" in run_python("-c", script).stderr.splitlines()[-1]


def test_what_is_left_out_says_what_to_use():
    passes("""
        import tvm
        for statement, kind, advice in [
            ("tvm.te.compute", AttributeError, "relay.register_op"),
            ("tvm.build", AttributeError, "no TE, TIR"),
            ("tvm.runtime.system_lib", AttributeError, "use export_library"),
            ("tvm.autotvm.apply_history_best", AttributeError, "no schedules to tune"),
            ("tvm.IRModul", AttributeError, "no attribute 'IRModul'"),
            ("import tvm.driver.tvmc.autotuner", ModuleNotFoundError, "no schedules to tune"),
            ("tvm.micro.generate_project", AttributeError, "to your firmware"),
            ("import tvm.topi.nn", ModuleNotFoundError, "no TE, TIR"),
            ("import tvm.relay.quantize", ModuleNotFoundError, "own framework"),
            ("from tvm import relax", ModuleNotFoundError, "relay.to_onnx"),
            ("from tvm.relay.backend.contrib.uma import backend", ModuleNotFoundError, "register_compiler"),
            ("from tvm.relay.testing import init; init.Xavier", AttributeError, "create_workload"),
            ("import tvm.relay.nothing", ModuleNotFoundError, "under relay.as_tvm"),
        ]:
            try:
                exec(statement)
            except kind as error:
                assert advice in str(error), error
            else:
                raise AssertionError(statement)
    """)


def test_all_that_is_listed_as_left_out_is_missing_and_has_its_advice():
    passes("""
        from importlib import import_module
        from relay.left_out import _ADVICE
        for path, entries in _ADVICE.items():
            for names, advice in entries.items():
                for name in names.replace("*", "anything").split():
                    try:
                        found = getattr(import_module(path), name)
                        assert type(found).__name__ == "_Front", found  # It can be imported, but has next to nothing.
                        found.anything
                    except AttributeError as error:
                        assert advice in str(error), (path, name, error)
    """)


def test_assigning_args_leaves_the_program_alone():
    passes("""
        from tvm import relay
        call = relay.add(relay.const(1), relay.const(2))
        call.args = ["a cell", "another"]
        assert call.args == ["a cell", "another"] and len(relay.exp(call).args) == 1
        assert "add(1, 2)" in str(call) and relay.create_executor().evaluate(call) == 3
        for misuse, kind in ("relay.ExprMutator().visit(call)", relay.RelayError), ("call.op = 0", AttributeError):
            try:
                exec(misuse)
            except kind:
                continue
            raise AssertionError(misuse)
    """)


def test_each_visitor_that_assigns_args_starts_from_the_program():
    passes("""
        from tvm import relay
        class Names(relay.ExprFunctor):
            def visit_var(self, var):
                return var.name_hint
            def visit_call(self, call):
                call.args = [self.visit(arg) for arg in call.args]
                return f"{call.op.name}({', '.join(call.args)})"
        program = relay.exp(relay.var("x") + relay.var("y"))
        assert Names().visit(program) == Names().visit(program) == "exp(add(x, y))"
        assert relay.ExprMutator().visit(program) is program
    """)


def test_the_dtype_of_a_constant_is_both_a_string_and_numpys():
    passes("""
        import ml_dtypes, numpy as np
        from tvm import relay
        for dtype in np.int8, np.float32, np.bool_, ml_dtypes.bfloat16:
            given = np.array([[1, 0], [0, 1]], dtype)
            data = relay.Constant(given).data
            assert data.dtype.startswith(given.dtype.name[:3]) and given.dtype.name in data.dtype
            assert data.dtype == dtype and given.dtype == data.dtype and data.dtype != np.int64
            assert data.dtype.itemsize == given.itemsize and np.zeros(1, data.dtype).dtype == dtype
            assert data.view(np.uint8).tobytes() == given.tobytes() and data.astype("float64").mean() == 0.5
            assert relay.structural_equal(relay.const(data), relay.Constant(given)) and "[[" in repr(data)
            np.testing.assert_array_equal(data.T, given)
    """)


def test_dimensions_and_attributes_are_boxed_for_the_user_alone():
    passes("""
        import numpy as np, tvm
        from tvm import relay
        x = relay.var("x", shape=(relay.Any(), 3, 8, 8))
        conv = relay.nn.conv2d(x, relay.var("w"), strides=2, channels=4, kernel_size=(1, 1))
        main = relay.transform.InferType()(tvm.IRModule.from_expr(conv))["main"]
        shape, attrs = main.body.checked_type.shape, main.body.attrs
        assert [dim.value if isinstance(dim, tvm.tir.IntImm) else None for dim in shape] == [None, 4, 4, 4]
        assert (attrs.channels.value, attrs["strides"][1].value, attrs.strides[0].dtype) == (4, 2, "int32")
        assert main.with_attr("Size", 2**40).attrs["Size"].dtype == "int64"

        again = relay.nn.conv2d(x, conv.args[1], **{key: attrs[key] for key in attrs.keys()})
        assert tvm.ir.structural_equal(again, conv) and type(again.attrs.get_int_tuple("strides")[0]) is int
        assert relay.TensorType(shape) is main.body.checked_type
        run = relay.create_executor(mod=tvm.IRModule.from_expr(main)).evaluate()
        assert (run(np.ones((1, 3, 8, 8), "float32"), np.ones((4, 3, 1, 1), "float32")) == 3).all()
    """)


def test_an_onnx_model_may_break_the_rules_for_dtypes():
    pytest.importorskip("onnx")
    passes("""
        import onnx.parser, pytest
        from tvm import relay
        header = '<ir_version: 8, opset_import: ["": 13]>'
        model = onnx.parser.parse_model(header + "g (uint8[2] x) => (uint8[2] y) { y = Relu(x) }")
        assert relay.frontend.from_onnx(model)[0]["main"].body.op.name == "nn.relu"
        with pytest.raises(relay.RelayError, match="uint8"):
            relay.frontend.from_onnx(model, check_dtypes=True)
    """)


def test_a_tflite_model_gets_tvms_operators_and_inputs():
    pytest.importorskip("tflite")
    passes(f"""
        import tvm.relay.frontend.tflite
        from tvm import relay
        path = {str(ROOT / "examples" / "stripes.tflite")!r}
        for load in relay.frontend.from_tflite, tvm.relay.frontend.tflite.from_tflite:
            mod, _ = load(path, {{"no such input": (1,)}})
            assert mod["main"].body.args[0].op.name == "nn.softmax" and "TFLITE" not in str(mod)
            assert list(mod["main"].attrs["output_tensor_names"]) == ["shares"]
        assert load(path, rounding="tflite")[0]["main"].body.op.name == "qnn.softmax"
    """)
