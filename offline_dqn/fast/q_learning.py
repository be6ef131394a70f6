"""A whole update of DQN or CQL on a CPU, without autograd.

With the small network, torch spends longer on dispatching this loss's hundred small operations
than the kernels do on a layer; with quantiles, it works out those of every action. Other heads and
algorithms, and any subclass of these, take autograd.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.cql import CQL
from offline_dqn.agents.dqn import DQN, QRDQN
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.fast import quantiles
from offline_dqn.fast.adam import FastAdam
from offline_dqn.fast.lanes import vectorised
from offline_dqn.fast.modules import OnScreens
from offline_dqn.fast.tape import Tape, array
from offline_dqn.settings import Learning

_NO_TD_LOSS, _HUBER, _SQUARED = range(3)


def suits(algorithm: Algorithm, network: Any, optimizer: Any, settings: Learning) -> bool:
    return (
        type(algorithm) in (DQN, QRDQN, CQL)
        and isinstance(network.encoder, OnScreens)
        and isinstance(optimizer, FastAdam)
        and (
            network.architecture.head == "scalar"
            or (network.architecture.head == "quantile" and network.value is None)
        )
        and not (vars(algorithm)["dr3"] or network.architecture.noisy or settings.compile)
        and settings.precision != "bfloat16"
    )


def update(
    algorithm: Any, network: Any, target: Target, optimizer: Any, batch: Batch, importance: Tensor
) -> Loss | None:
    """As `DQN.loss` and `CQL.extend`, then a step on the mean loss weighted by `importance`.

    It does nothing, and returns None, if the batch's screens do not suit the kernels.
    """
    if (screens := network.encoder.repeating(batch.observations)) is None:
        return None
    tape, actions = Tape(), array(batch.actions)
    features = network.encoder.taped(tape, screens).vectors
    layers = (layer for layer in (network.output, network.value) if layer is not None)
    tensors = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
    kind = _ScalarHead if network.architecture.head == "scalar" else _QuantileHead
    head: Any = kind(network, [array(tensor) for tensor in tensors], features, actions)
    q_values = _q_values(features, *head.q_layer)
    next_outputs = array(target.next_outputs(batch))
    if algorithm.double:
        with torch.no_grad():
            choosing = _q_values(array(network.encoder(batch.next_observations)), *head.q_layer)
    else:
        choosing = next_outputs.sum(2)
    if batch.legal is not None:
        lowest, legal = np.finfo(np.float32).min, array(batch.legal)
        q_values, choosing = np.where(legal, q_values, lowest), np.where(legal, choosing, lowest)

    following = next_outputs[np.arange(len(actions)), choosing.argmax(1)]
    td_targets = array(batch.rewards)[:, None] + array(batch.discounts)[:, None] * following
    given = actions, td_targets, array(importance), getattr(algorithm, "alpha", 0.0), head.td_loss
    terms, by_q = _losses(q_values, *given)
    by_features, *by_q_layer = _q_values_backward(features, head.q_layer[0], by_q)
    by_head = head.finish(*by_q_layer, by_features, td_targets, array(importance), terms)
    optimizer.apply([*tape.tensors, *tensors], [*tape.backward(by_features), *by_head])

    total, td_errors, td_loss, penalty = map(torch.from_numpy, terms)
    metrics = {"td_loss": td_loss} | ({"penalty": penalty} if type(algorithm) is CQL else {})
    return Loss(total, td_errors, torch.from_numpy(q_values), metrics)


class _ScalarHead:
    """Dueling is linear, so both streams make one `q_layer`, with weights (actions, features)."""

    def __init__(self, network: Any, tensors: list[np.ndarray], *_: np.ndarray) -> None:
        self.td_loss = _SQUARED if network.architecture.loss == "mse" else _HUBER
        weights, biases, *value_stream = tensors
        self.q_layer, self._half = (weights.T.copy(), biases), len(weights) * bool(value_stream)
        if value_stream:
            merged = np.empty((len(biases), 2 * self._half), np.float32)
            merged[:, : self._half] = value_stream[0].T
            merged[:, self._half :] = _centred(self.q_layer[0])
            self.q_layer = merged, _centred(biases) + value_stream[1]

    def finish(self, by_weights: np.ndarray, by_biases: np.ndarray, *_: Any) -> list[np.ndarray]:
        if not self._half:
            return [by_weights.T.copy(), by_biases]
        by_advantages = _centred(by_weights[:, self._half :]).T.copy(), _centred(by_biases)
        return [*by_advantages, by_weights[:, : self._half].sum(0), by_biases.sum(keepdims=True)]


class _QuantileHead:
    """Q comes from the mean of each action's weights, so only the logged action needs quantiles."""

    td_loss = _NO_TD_LOSS

    def __init__(
        self, network: Any, tensors: list[np.ndarray], features: np.ndarray, actions: np.ndarray
    ) -> None:
        self._size = network.head.size
        weights, biases = (each.reshape(*each.shape[:-1], -1, self._size) for each in tensors)
        self._work = features, weights, actions
        means, logged = quantiles.means_and_logged(*self._work)
        self.q_layer, self._logged = (means, biases.mean(1)), logged + biases[actions]

    def finish(
        self,
        by_means: np.ndarray,
        by_mean_biases: np.ndarray,
        by_features: np.ndarray,
        td_targets: np.ndarray,
        importance: np.ndarray,
        terms: np.ndarray,
    ) -> list[np.ndarray]:
        """Add the quantile loss to `terms` and to `by_features`; return the layer's gradients."""
        levels = (np.arange(self._size, dtype=np.float32) + 0.5) / self._size
        all_levels = np.tile(levels, (len(td_targets), 1))
        losses, slopes = quantiles.losses_and_slopes(self._logged, td_targets, all_levels)
        terms[[0, 2]] += losses.sum(1)
        slopes *= importance[:, None] / len(importance)
        by_biases = np.repeat(by_mean_biases[:, None] / self._size, self._size, 1)
        np.add.at(by_biases, self._work[2], slopes)
        by_weights = quantiles.means_and_logged_backward(*self._work, by_means, slopes, by_features)
        return [by_weights, by_biases]


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.sum(0) / np.float32(len(rows))


@vectorised
def _q_values(features: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """From `features` before their ReLU."""
    q_values, zero = np.empty((len(features), len(weights)), np.float32), np.float32(0)
    for sample in range(len(features)):
        for action in range(len(weights)):
            total = biases[action]
            for index in range(features.shape[1]):
                feature = features[sample, index]
                total += (zero if feature <= 0 else feature) * weights[action, index]
            q_values[sample, action] = total
    return q_values


@vectorised
def _q_values_backward(
    features: np.ndarray, weights: np.ndarray, by_q: np.ndarray
) -> tuple[np.ndarray, ...]:
    by_features = np.zeros(features.shape, np.float32)
    by_weights, by_biases = np.zeros(weights.shape, np.float32), np.zeros(len(weights), np.float32)
    for sample in range(len(features)):
        for action in range(len(weights)):
            slope = by_q[sample, action]
            by_biases[action] += slope
            for index in range(features.shape[1]):
                passed = slope if features[sample, index] > 0 else np.float32(0)
                by_features[sample, index] += passed * weights[action, index]
                by_weights[action, index] += passed * features[sample, index]
    return by_features, by_weights, by_biases


@vectorised
def _losses(
    q_values: np.ndarray,
    actions: np.ndarray,
    td_targets: np.ndarray,
    importance: np.ndarray,
    alpha: float,
    td_kind: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the total loss, TD error, TD loss and penalty; and the gradient by `q_values`."""
    count, choices = q_values.shape
    terms, by_q = np.empty((4, count), np.float32), np.empty((count, choices), np.float32)
    for sample in range(count):
        row, logged, share = q_values[sample], actions[sample], importance[sample] / count
        error, slope, td_loss = -float(row[logged]), 0.0, 0.0
        for td_target in td_targets[sample]:
            error += td_target / td_targets.shape[1]
        if td_kind == _HUBER:
            slope = min(max(error, -1.0), 1.0)
            td_loss = slope * (error - slope / 2)
        elif td_kind == _SQUARED:
            slope, td_loss = 2 * error, error * error
        best, odds = row[logged], 0.0
        for action in range(choices):
            best = max(best, row[action])
        for action in range(choices):
            by_q[sample, action] = np.exp(row[action] - best)
            odds += by_q[sample, action]
        penalty = np.log(odds) + (best - row[logged])
        for action in range(choices):
            by_q[sample, action] *= share * alpha / odds
        by_q[sample, logged] -= share * (alpha + slope)
        terms[0, sample], terms[1, sample] = td_loss + alpha * penalty, error
        terms[2, sample], terms[3, sample] = td_loss, penalty
    return terms, by_q
