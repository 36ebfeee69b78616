"""The networks of `relay.testing`."""

import math

import numpy as np
import pytest

import relay
from relay import testing


def weights_in(net, ending):
    params = testing.run_infer_type(net).params
    return sum(math.prod(param.checked_type.shape) for param in params if param.name_hint.endswith(ending))


def test_sizes_are_the_published_ones():
    # VGG-16 has 138,357,544 parameters. MobileNet's paper gives 4.2 million, and 569 million multiply-adds.
    assert weights_in(testing.vgg.get_net(1, (3, 224, 224), 1000, "float32", 16), ("weight", "bias")) == 138_357_544
    mobilenet = testing.mobilenet.get_net()
    assert round(weights_in(mobilenet, "weight") / 1e6, 1) == 4.2
    assert round(relay.analysis.get_total_mac_number(mobilenet) / 1e6) == 569
    # ResNet's paper gives 1.8 and 3.8 billion.
    for depth, billions in (18, 1.8), (50, 3.8):
        macs = relay.analysis.get_total_mac_number(testing.resnet.get_net(1, 1000, depth))
        assert billions <= macs / 1e9 < billions + 0.1


def test_the_perceptron_is_what_numpy_computes():
    mod, params = testing.mlp.get_workload(2)
    data = np.random.default_rng(0).random((2, 1, 28, 28), "float32")
    x = data.reshape(2, -1)
    for name in "fc1", "fc2":
        x = np.maximum(x @ params[f"{name}_weight"].T, 0)
    scores = np.exp(x @ params["fc3_weight"].T)
    found = relay.create_executor(mod=mod, params=params).evaluate()(data)
    testing.assert_allclose(found, scores / scores.sum(1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("network", [testing.resnet, testing.mobilenet], ids=["resnet", "mobilenet"])
def test_a_workload_runs(network, layout):
    shape = (3, 28, 28) if layout == "NCHW" else (28, 28, 3)
    depth = {"num_layers": 8} if network is testing.resnet else {}
    mod, params = network.get_workload(1, 7, image_shape=shape, layout=layout, **depth)
    found = relay.create_executor(mod=mod, params=params).evaluate()(np.ones((1, *shape), "float32"))
    assert found.shape == (1, 7) and found.sum() == pytest.approx(1)


def test_a_workload_seeds_numpys_global_generator():
    net = relay.var("data", shape=(2,)) * relay.var("odd", shape=(2,))
    _, params = testing.create_workload(net, lambda name, array: array.fill(np.random.uniform()), seed=3)
    assert [params["odd"][0], np.random.uniform()] == pytest.approx(np.random.RandomState(3).uniform(size=2))


def test_parameters_are_filled_by_their_names():
    net = relay.var("data", shape=(2,)) * relay.var("odd", shape=(2,))
    assert testing.create_workload(net, lambda name, array: array.fill(len(name)))[1]["odd"].tolist() == [3, 3]
    with pytest.raises(relay.RelayError, match="%odd needs an initializer"):
        testing.create_workload(net)
    with pytest.raises(relay.RelayError, match="not 19"):
        testing.resnet.get_workload(num_layers=19)
