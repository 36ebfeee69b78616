"""`gradient` and `relay.testing`, used as scripts written for TVM use them."""

import numpy as np
import pytest

import relay
from relay.ir.gradient import rule
from relay.testing import check_grad, count_ops, rand, run_infer_type, run_opt_pass
from relay.transform import gradient


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def function_of(body):
    return relay.Function(relay.analysis.free_vars(body), body)


def weighted(expr):
    """`expr` times random constants. Without them, the gradient of a softmax is zero whatever its rule."""
    ty = run_infer_type(expr).checked_type
    return expr * relay.const(np.random.randn(*ty.concrete_shape), ty.dtype)


@pytest.mark.parametrize("mode", ["first_order", "higher_order"])
def test_conv2d_chain(mode):
    x = relay.var("x", shape=(1, 2, 6, 6), dtype="float64")
    w1, w2 = relay.var("w1", shape=(4, 2, 3, 3), dtype="float64"), relay.var("w2", shape=(2, 2, 2, 2), dtype="float64")
    y = relay.nn.relu(relay.nn.conv2d(x, w1, padding=1))
    y = relay.nn.conv2d(y, w2, strides=(2, 2), groups=2)
    check_grad(relay.Function([x, w1, w2], y), mode=mode, scale=1)


def test_conv2d_residual():
    x = relay.var("x", shape=(1, 2, 4, 4))
    y = relay.nn.conv2d(x, relay.var("w"), channels=2, kernel_size=(3, 3), padding=(1, 1))
    y = relay.nn.relu(relay.nn.bias_add(y, relay.var("b")) + x)
    check_grad(function_of(y), scale=1)


@pytest.mark.parametrize("pool", [relay.nn.max_pool2d, relay.nn.avg_pool2d])
def test_pools_at_the_default_scale(pool):
    x = relay.var("x", relay.TensorType((1, 2, 6, 6), "float32"))
    y = pool(x, pool_size=(3, 3), strides=(2, 2), padding=(1, 1))
    check_grad(relay.Function([x], weighted(relay.nn.global_avg_pool2d(y))))


@pytest.mark.parametrize("activation", [relay.nn.softmax, relay.sigmoid, relay.tanh, relay.nn.log_softmax])
def test_reshape_and_activation(activation):
    x = relay.var("x", shape=(2, 2, 3), dtype="float64")
    check_grad(relay.Function([x], weighted(activation(relay.reshape(x, (3, -1))))), scale=1)


def test_split_and_concatenate():
    x = relay.var("x", shape=(2, 6), dtype="float64")
    parts = relay.split(x, 3, axis=1)
    check_grad(relay.Function([x], weighted(relay.concatenate([parts[2], parts[0] * parts[2]], axis=0))), scale=1)


def test_take_at_computed_indices():
    x, i = relay.var("x", shape=(3, 4), dtype="float64"), relay.var("i", shape=(4,), dtype="int32")
    func = relay.Function([x, i], weighted(relay.take(x, relay.abs(i))))
    inputs = [np.random.randn(3, 4), np.array([-7, 7, 0, -11], "int32")]
    check_grad(func, inputs=inputs, test_inputs=inputs[:1])
    check_grad(func, inputs=inputs)


def test_broadcast_to_weight():
    x, w = relay.var("x", shape=(2, 3), dtype="float64"), relay.var("w", shape=(1, 3), dtype="float64")
    check_grad(relay.Function([x, w], weighted(relay.nn.dense(x, relay.broadcast_to(w, (4, 3))))), scale=1)


def test_exp_of_dense_over_its_sum():
    x, w = relay.var("x", shape=(2, 3)), relay.var("w", shape=(4, 3))
    powers = relay.exp(relay.nn.dense(x, w))
    check_grad(relay.Function([x, w], weighted(powers / relay.sum(powers, axis=1, keepdims=True))), scale=0.5)


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
@pytest.mark.parametrize("rows", [2, relay.Any()])
def test_where(dtype, rows):
    cond = relay.var("cond", shape=(rows, 3), dtype=dtype)
    x, y = relay.var("x", shape=(rows, 1)), relay.var("y", shape=())
    func = run_infer_type(relay.Function([cond, x, y], relay.where(cond, x, y)))
    mask = np.array([[2, 0, -1], [0, 0, 1]]).astype(dtype)
    value, (cond_grad, x_grad, y_grad) = relay.create_executor().evaluate(run_infer_type(gradient(func)))(
        mask, np.float32([[1], [2]]), np.float32(9)
    )
    np.testing.assert_array_equal(value.numpy(), [[1, 9, 1], [9, 9, 2]])
    np.testing.assert_array_equal(cond_grad.numpy(), np.zeros_like(mask), strict=True)
    np.testing.assert_array_equal(x_grad.numpy(), [[2], [1]])
    assert y_grad.numpy() == 3


def test_the_type_of_a_gradient_and_the_gradient_of_a_call_of_one():
    t = relay.TensorType((2, 2), "float32")
    x, y = relay.var("x", t), relay.var("y", t)
    back = run_infer_type(gradient(relay.Function([x], x * x)))
    assert back.checked_type == relay.FuncType([t], relay.TupleType([t, relay.TupleType([t])]))
    slope = relay.Function([y], relay.TupleGetItem(relay.TupleGetItem(back(y), 1), 0))
    data = rand("float32", 2, 2)
    forward, (grad,) = relay.create_executor().evaluate(gradient(slope))(data)
    np.testing.assert_allclose(forward.numpy(), 2 * data.numpy())
    np.testing.assert_array_equal(grad.numpy(), np.full((2, 2), 2))


def test_a_global_variable_stands_for_its_function():
    mod, x, double = relay.IRModule(), relay.var("x", shape=()), relay.GlobalVar("double")
    mod[double] = relay.Function([x], x + x)
    assert relay.create_executor(mod=mod).evaluate(gradient(double, mod))(np.float32(3))[1][0] == 2


def test_a_shared_product_is_differentiated_once():
    x, w = relay.var("x", shape=(3, 3)), relay.var("w", shape=(3, 3))
    product = relay.nn.dense(x, w)
    counts = count_ops(gradient(relay.Function([x, w], relay.sum(product - relay.sum(product, keepdims=True)))))
    assert (counts["nn.dense"], counts["nn.matmul"]) == (1, 2)


@pytest.fixture
def product(monkeypatch):
    """A function of one `multiply`, whose rule the test may replace."""
    x, y = relay.var("x", shape=(3,), dtype="float64"), relay.var("y", shape=(3,), dtype="float64")
    monkeypatch.setitem(rule.DERIVATIVES.entries, "multiply", rule.DERIVATIVES["multiply"])
    return relay.Function([x, y], x * y)


def test_check_grad_tells_a_right_rule_from_a_wrong_one(product):
    inputs = [np.array([0.5, 1.0, 2.0]), np.array([3.0, 4.0, 5.0])]
    relay.register_gradient("multiply", lambda call, grad: [relay.multiply(grad, arg) for arg in call.args[::-1]])
    check_grad(product, inputs)
    np.testing.assert_array_equal(inputs[0], [0.5, 1.0, 2.0])

    @relay.register_gradient("multiply")
    def slightly_off(call, grad):
        return [grad * call.args[1] * 1.01, None]

    with pytest.raises(AssertionError, match="the gradient of %x on cpu differs"):
        check_grad(product, inputs)


@pytest.mark.parametrize(
    ("fgradient", "message"),
    [
        (lambda call, grad: grad, "a list of 2 gradients"),
        (lambda call, grad: [grad, 0], "must give expressions"),
        (lambda call, grad: [grad, relay.sum(grad)], "gives float64 for an input of Tensor"),
        (lambda call, grad: [grad, relay.If(relay.const(True), grad, grad)], "only operator calls"),
    ],
)
def test_a_malformed_rule_is_refused(product, fgradient, message):
    relay.register_gradient("multiply", fgradient)
    with pytest.raises(relay.RelayError, match=f"cannot differentiate multiply: .*{message}"):
        gradient(product)


@pytest.mark.parametrize("body", ["{0}", "if (sum(%x) > 0f) {{ {0} }} else {{ {0} }}"])
@pytest.mark.parametrize(("value", "slope"), [("((%x * 2f, %x), %x)", 2), ("((), %x)", 0), ("(1, %x)", 0)])
def test_check_grad_and_gradient_take_the_same_field_of_a_tuple(body, value, slope):
    func = relay.parse(f"fn (%x: Tensor[(2), float32]) {{ {body.format(value)} }}")["main"]
    _, (found,) = relay.create_executor().evaluate(gradient(func))([1, 2])
    assert found.tolist() == [slope, slope]
    check_grad(func)


def test_check_grad_refuses_to_check_nothing():
    x = relay.var("x", shape=(relay.Any(),))
    with pytest.raises(relay.RelayError, match="inputs must be given"):
        check_grad(relay.Function([x], x))
    with pytest.raises(relay.RelayError, match="no gradient to test"):
        check_grad(relay.Function([x], x), [np.ones(2, "float32")], test_inputs=[np.ones(2, "float32")])


def test_run_opt_pass_gives_back_what_it_was_given():
    x = relay.var("x", shape=(2, 3))
    assert run_opt_pass(relay.sum(x, axis=0), relay.transform.InferType()).checked_type == relay.TensorType((3,))
    typed = run_opt_pass(relay.Function([x], x), relay.transform.InferType(), import_prelude=True)
    assert typed.ret_type == relay.TensorType((2, 3))
