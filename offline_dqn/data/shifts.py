"""DrQ's augmentation (Kostrikov et al. 2021): move each image, repeating its edge pixels."""

import math

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.tiles import runs_on_host
from offline_dqn.envs.environment import Observations
from offline_dqn.errors import UserError


def image_axes(observations: Observations) -> tuple[int, int]:
    """Height and width, counted from the end. Channels are a frame's shortest outer axis."""
    shape = observations.frame_shape
    if not observations.is_image or len(shape) > 3:
        raise UserError(f"shift_pixels needs images, not {observations}; set shift_pixels=0")
    return (-3, -2) if len(shape) == 3 and shape[2] <= shape[0] else (-2, -1)


def shift_images(images: Tensor, offsets: Tensor, axes: tuple[int, int]) -> Tensor:
    """Pixel (y, x) of item b becomes its pixel (y, x) + `offsets[b]`."""
    if not runs_on_host(images):
        return gather_shifted(images, offsets, axes)
    planes = images.numpy().reshape(
        len(images), -1, images.shape[axes[0]], math.prod(images.shape[axes[1] :])
    )
    channels = planes.shape[3] // images.shape[axes[1]]
    return torch.from_numpy(_shift(planes, offsets.numpy(), channels).reshape(images.shape))


def gather_shifted(images: Tensor, offsets: Tensor, axes: tuple[int, int]) -> Tensor:
    """`shift_images` in plain PyTorch."""
    for axis, offset in zip(axes, offsets.unbind(1), strict=True):
        size = images.shape[axis]
        sources = (torch.arange(size, device=images.device) + offset[:, None]).clamp(0, size - 1)
        shape = [len(images)] + [1] * (images.ndim - 1)
        shape[axis] = size
        images = images.gather(axis, sources.view(shape).expand_as(images))
    return images


@numba.njit(cache=True, nogil=True)
def _shift(planes: np.ndarray, offsets: np.ndarray, channels: int) -> np.ndarray:
    """A plane moves as one run of values; the lines and columns left bare are then filled in."""
    moved = np.empty_like(planes)
    height, width = planes.shape[2:]
    for item in range(len(planes)):
        down = min(max(offsets[item, 0], 1 - height), height - 1)
        right = min(max(offsets[item, 1] * channels, channels - width), width - channels)
        first, last = max(-down, 0), height - 1 - max(down, 0)
        bare = range(width - right, width) if right > 0 else range(-right)
        start, stop = first * width + max(-right, 0), (last + 1) * width - max(right, 0)
        for plane in range(planes.shape[1]):
            source, target = planes[item, plane], moved[item, plane]
            _copy(source.ravel()[start + down * width + right :], target.ravel()[start:stop])
            for x in bare:
                edge = x % channels + (width - channels if right > 0 else 0)
                for y in range(first, last + 1):
                    target[y, x] = source[y + down, edge]
            for y in range(first):
                _copy(target[first], target[y])
            for y in range(last + 1, height):
                _copy(target[last], target[y])
    return moved


@numba.njit(cache=True, nogil=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(target)):  # a loop is vectorised, where a slice assignment is not
        target[index] = source[index]
