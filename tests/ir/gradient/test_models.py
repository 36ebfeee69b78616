"""Gradients of whole networks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import CORPUS, assert_close, needs_corpus

import relay


def assert_agrees_with_pytorch(body, reference, **shapes):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}
    expected = reference(**tensors)
    expected.sum().backward()
    params = ", ".join(f"%{name}: Tensor[{shape}, float64]" for name, shape in shapes.items())
    backward = relay.transform.gradient(relay.parse(f"def @main({params}) {{ {body} }}")["main"])
    value, grads = relay.create_executor().evaluate(backward)(**arrays)
    assert_close(value, expected.detach().numpy(), rtol=1e-7)
    assert_close(grads, [tensor.grad.numpy() for tensor in tensors.values()], rtol=1e-7)


def test_a_transformer_block():
    def reference(table, qkv, gamma, beta):
        x = table[torch.tensor([[0, 4, 4], [2, 1, 0]])]
        attended = F.scaled_dot_product_attention(*F.linear(x, qkv).chunk(3, -1), is_causal=True)
        y = F.gelu(F.layer_norm(x + attended, (4,), gamma, beta))
        return F.cross_entropy(F.linear(y.reshape(6, 4), table), torch.tensor([1, 0, 3, 3, 2, 4]))

    body = """
        let %x = take(%table, [[0, 4, 4], [2, 1, 0]], axis=0);
        let %parts = split(nn.dense(%x, %qkv), indices_or_sections=3, axis=-1);
        let %scores = nn.batch_matmul(%parts.0, %parts.1, transpose_b=True) / 2f64;
        let %masked = where(trilu(ones_like(%scores), 0, upper=False), %scores, -inff64);
        let %normed = nn.layer_norm(%x + nn.batch_matmul(nn.softmax(%masked), %parts.2), %gamma, %beta);
        let %y = %normed * (1f64 + erf(%normed / sqrt(2f64))) / 2f64;
        let %logits = nn.log_softmax(nn.dense(reshape(%y, newshape=[6, 4]), %table));
        nn.nll_loss(%logits, [1, 0, 3, 3, 2, 4], ones(shape=[5], dtype="float64"), ignore_index=-100)"""
    assert_agrees_with_pytorch(body, reference, table=(5, 4), qkv=(12, 4), gamma=(4,), beta=(4,))


def test_a_convolutional_network_with_batch_statistics():
    def reference(x, w, gamma, beta, up):
        y = F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), w, stride=(1, 2), groups=2)
        y = F.max_pool2d(F.batch_norm(y, None, None, gamma, beta, training=True).relu(), 3, 2, ceil_mode=True)
        y = F.interpolate(F.conv_transpose2d(y, up, stride=2), (16, 8), mode="bilinear")
        return F.adaptive_avg_pool2d(F.avg_pool2d(y, 3, 2, 1, count_include_pad=False), (3, 3)).sin()

    body = """
        %0 = nn.pad(%x, 0f64, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]], pad_mode="reflect");
        %1 = nn.conv2d(%0, %w, strides=[1, 2], groups=2);
        %2 = mean(%1, axis=[1], exclude=True, keepdims=True);
        %3 = nn.batch_norm(%1, %gamma, %beta, squeeze(%2), variance(%1, %2, axis=[1], exclude=True)).0;
        %4 = nn.max_pool2d(nn.relu(%3), pool_size=[3, 3], strides=[2, 2], ceil_mode=True);
        %5 = image.resize2d(nn.conv2d_transpose(%4, %up, strides=[2, 2]), size=[16, 8]);
        %6 = nn.avg_pool2d(%5, pool_size=[3, 3], strides=[2, 2], padding=[1, 1]);
        sin(nn.adaptive_avg_pool2d(%6, output_size=[3, 3]))"""
    shapes = {"x": (2, 4, 8, 9), "w": (6, 2, 3, 3), "gamma": (6,), "beta": (6,), "up": (6, 2, 2, 2)}
    assert_agrees_with_pytorch(body, reference, **shapes)


@needs_corpus
@pytest.mark.parametrize("name", ["small_convnet", "small_convnet_partitioned", "small_gru_script", "minilm"])
def test_a_step_along_the_gradient_of_an_imported_model_gains_what_it_promises(name):
    mod, given = relay.load(CORPUS / "models" / f"{name}.relay"), np.load(CORPUS / "models" / f"{name}.npz")
    rng = np.random.default_rng(0)

    def random_weight(ty):
        values = rng.random(ty.shape, np.float32)
        return (values + 0.5 if ty.rank == 1 else (values - 0.5) / 8).astype(ty.dtype)

    params = mod["main"].params
    inputs = [given[p.name_hint] if p.name_hint in given else random_weight(p.checked_type) for p in params]
    forward = relay.create_executor(mod=mod).evaluate()
    mod["main"] = relay.transform.gradient(mod["main"], mod)
    _, grads = relay.create_executor(mod=mod).evaluate()(*inputs)
    norm = np.sqrt(sum(np.square(grad, dtype=np.float64).sum() for grad in grads))

    def total(step):
        result = forward(*((x + grad * (step / norm)).astype(x.dtype) for x, grad in zip(inputs, grads)))
        return (result[0] if isinstance(result, tuple) else result).sum(dtype=np.float64)

    assert (total(1e-2) - total(-1e-2)) / 2e-2 == pytest.approx(norm, rel=2e-2)
