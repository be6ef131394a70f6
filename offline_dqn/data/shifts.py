"""DrQ's augmentation (Kostrikov et al. 2021): move each image, repeating its edge pixels."""

import torch
from torch import Tensor

from offline_dqn.envs.environment import Observations
from offline_dqn.errors import UserError


def image_axes(observations: Observations) -> tuple[int, int]:
    """Height and width, counted from the end. Channels are a frame's shortest outer axis."""
    shape = observations.frame_shape
    if len(shape) not in (2, 3):
        raise UserError(
            f"shift_pixels needs images, and these observations have shape {shape}; "
            "set shift_pixels=0"
        )
    return (-3, -2) if len(shape) == 3 and shape[2] <= shape[0] else (-2, -1)


def shift_images(images: Tensor, offsets: Tensor, axes: tuple[int, int]) -> Tensor:
    """Pixel (y, x) of item b becomes its pixel (y, x) + `offsets[b]`."""
    for axis, offset in zip(axes, offsets.unbind(1), strict=True):
        size = images.shape[axis]
        sources = (torch.arange(size, device=images.device) + offset[:, None]).clamp(0, size - 1)
        shape = [len(images)] + [1] * (images.ndim - 1)
        shape[axis] = size
        images = images.gather(axis, sources.view(shape).expand_as(images))
    return images
