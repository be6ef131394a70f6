"""A whole update of DQN or CQL with the scalar head on a CPU, without autograd.

With the small network, torch spends longer on dispatching this loss's hundred small operations
than the kernels do on a layer. Every other algorithm, and any subclass of these, takes autograd.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.cql import CQL
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.fast.adam import FastAdam
from offline_dqn.fast.modules import OnScreens
from offline_dqn.fast.tape import Tape, array
from offline_dqn.settings import Learning

_vectorised = numba.njit(
    cache=True, nogil=True, no_cfunc_wrapper=True, fastmath={"reassoc", "contract"}
)


def suits(algorithm: Algorithm, network: Any, optimizer: Any, settings: Learning) -> bool:
    return (
        type(algorithm) in (DQN, CQL)
        and isinstance(network.encoder, OnScreens)
        and isinstance(optimizer, FastAdam)
        and network.architecture.head == "scalar"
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
    layers = (layer for layer in (network.output, network.value) if layer is not None)
    tensors = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
    weights, biases = _merge_streams(*map(array, tensors))
    tape = Tape()
    features = network.encoder.taped(tape, screens).vectors
    q_values = _q_values(features, weights, biases)
    choosing = next_q = array(target.next_outputs(batch))[:, :, 0]
    if algorithm.double:
        with torch.no_grad():
            choosing = _q_values(array(network.encoder(batch.next_observations)), weights, biases)
    if batch.legal is not None:
        lowest, legal = np.finfo(np.float32).min, array(batch.legal)
        q_values, choosing = np.where(legal, q_values, lowest), np.where(legal, choosing, lowest)

    following = next_q[np.arange(len(next_q)), choosing.argmax(1)]
    td_targets = array(batch.rewards) + array(batch.discounts) * following
    alpha, squared = getattr(algorithm, "alpha", 0.0), network.architecture.loss == "mse"
    given = array(batch.actions), td_targets, array(importance), alpha, squared
    terms, by_q = _losses(q_values, *given)
    by_features, *by_merged = _q_values_backward(features, weights, by_q)
    gradients = [*tape.backward(by_features), *_part_streams(*by_merged, len(tensors) > 2)]
    optimizer.apply([*tape.tensors, *tensors], gradients)

    total, td_errors, td_loss, penalty = map(torch.from_numpy, terms)
    metrics = {"td_loss": td_loss} | ({"penalty": penalty} if type(algorithm) is CQL else {})
    return Loss(total, td_errors, torch.from_numpy(q_values), metrics)


def _merge_streams(
    weights: np.ndarray, biases: np.ndarray, *value_stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Dueling is linear, so both streams are one layer, (actions, features)."""
    if not value_stream:
        return weights.T.copy(), biases
    (value_weights, value_bias), (half, actions) = value_stream, weights.shape
    merged = np.empty((actions, 2 * half), np.float32)
    merged[:, :half], merged[:, half:] = value_weights.T, weights.T
    merged[:, half:] = _centred(merged[:, half:])
    return merged, _centred(biases) + value_bias


def _part_streams(by_merged: np.ndarray, by_biases: np.ndarray, dueling: bool) -> list[np.ndarray]:
    if not dueling:
        return [by_merged.T.copy(), by_biases]
    half = by_merged.shape[1] // 2
    by_advantages = [_centred(by_merged[:, half:]).T.copy(), _centred(by_biases)]
    return [*by_advantages, by_merged[:, :half].sum(0), by_biases.sum(keepdims=True)]


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.sum(0) / np.float32(len(rows))


@_vectorised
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


@_vectorised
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


@_vectorised
def _losses(
    q_values: np.ndarray,
    actions: np.ndarray,
    td_targets: np.ndarray,
    importance: np.ndarray,
    alpha: float,
    squared: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the total loss, TD error, TD loss and penalty; and the gradient by `q_values`."""
    count, choices = q_values.shape
    terms, by_q = np.empty((4, count), np.float32), np.empty((count, choices), np.float32)
    for sample in range(count):
        row, logged, share = q_values[sample], actions[sample], importance[sample] / count
        error = td_targets[sample] - row[logged]
        slope = 2 * error if squared else min(max(error, -1.0), 1.0)
        td_loss = error * error if squared else slope * (error - slope / 2)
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
