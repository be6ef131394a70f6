"""From whole Atari screens, of any height, to frames that are the same on every machine."""

import platform

import cv2
import numpy as np

from offline_dqn.envs.protocol import FRAME_SHAPE

OPENCV_IS_EXACT = platform.machine().lower() in ("x86_64", "amd64")
"""Frames are defined as what OpenCV, and so ale-py, makes on x86."""
_GREY_SHARES = np.array([9798, 19235, 3735], np.int32)  # ITU-R BT.601, in 15 bits as in OpenCV


def is_screen(shape: tuple[int, ...]) -> bool:
    """Whether this is the (height, width) of a whole screen of some game."""
    return len(shape) == 2 and 210 <= shape[0] <= 256 and shape[1] == 160


def frames_from_grey(screens: np.ndarray) -> np.ndarray:
    """(..., H, W) to (..., 84, 84)."""
    flat = screens.reshape(-1, *screens.shape[-2:])
    if OPENCV_IS_EXACT:
        frames = np.stack([cv2.resize(s, FRAME_SHAPE, interpolation=cv2.INTER_AREA) for s in flat])
    else:
        from offline_dqn.envs.area_resize import shrink

        frames = shrink(flat, FRAME_SHAPE)
    return frames.reshape(*screens.shape[:-2], *FRAME_SHAPE)


def frames_from_rgb(screens: np.ndarray) -> np.ndarray:
    """(..., H, W, 3) to (..., 84, 84). This grey is close to ALE's palette, but not the same."""
    frames = [frames_from_grey(_grey(each)) for each in screens.reshape(-1, *screens.shape[-3:])]
    return np.stack(frames).reshape(*screens.shape[:-3], *FRAME_SHAPE)


def _grey(screen: np.ndarray) -> np.ndarray:
    if OPENCV_IS_EXACT:
        return cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
    return np.asarray((screen @ _GREY_SHARES + 2**14) >> 15, np.uint8)
