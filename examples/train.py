"""Trains a small network to tell three interleaved spirals apart: python examples/train.py [cpu|cuda|cuda-sim]"""

import sys

import numpy as np

import relay

POINTS, CLASSES, HIDDEN = 300, 3, 32
STEPS, RATE, MOMENTUM = 300, 0.3, 0.9


def spirals(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = np.arange(POINTS, dtype=np.int32) % CLASSES
    radius = rng.uniform(0.1, 1, POINTS)
    angle = 4 * radius + 2 * np.pi * labels / CLASSES + rng.normal(0, 0.15, POINTS)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32), labels


def loss_function(points: np.ndarray, labels: np.ndarray) -> relay.Function:
    """The cross-entropy on the data, as a function of the weights."""
    w1, b1 = relay.var("w1", shape=(HIDDEN, 2)), relay.var("b1", shape=(HIDDEN,))
    w2, b2 = relay.var("w2", shape=(CLASSES, HIDDEN)), relay.var("b2", shape=(CLASSES,))
    hidden = relay.tanh(relay.nn.dense(relay.const(points), w1) + b1)
    scores = relay.nn.log_softmax(relay.nn.dense(hidden, w2) + b2)
    wanted = relay.one_hot(relay.const(labels), relay.const(1.0), relay.const(0.0), CLASSES, -1, "float32")
    return relay.Function([w1, b1, w2, b2], relay.nn.cross_entropy_with_logits(scores, wanted))


def train(target: str = "cpu") -> list[float]:
    """Gradient descent with momentum. Gives the loss before each step."""
    rng = np.random.default_rng(0)
    loss = loss_function(*spirals(rng))
    loss_and_gradients = relay.create_executor(target=target).evaluate(relay.transform.gradient(loss))

    weights = [rng.normal(0, 0.5, param.checked_type.concrete_shape).astype(np.float32) for param in loss.params]
    velocities = [np.zeros_like(weight) for weight in weights]
    history = []
    for _ in range(STEPS):
        value, gradients = loss_and_gradients(*weights)
        history.append(float(value))
        for weight, velocity, gradient in zip(weights, velocities, gradients):
            velocity *= MOMENTUM
            velocity -= RATE * gradient
            weight += velocity
    return history


if __name__ == "__main__":
    for step, value in enumerate(train(*sys.argv[1:2])):
        if step % 50 == 0 or step == STEPS - 1:
            print(f"step {step:3}  loss {value:.4f}")
