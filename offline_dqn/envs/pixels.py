"""Preprocessing for sources that logged whole RGB screens."""

import cv2
import numpy as np

from offline_dqn.envs.protocol import FRAME_SHAPE


def frames_from_rgb(screens: np.ndarray) -> np.ndarray:
    """(..., H, W, 3) to (..., 84, 84). This grey is close to ALE's palette, but not the same."""
    frames = [
        cv2.resize(
            cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY), FRAME_SHAPE, interpolation=cv2.INTER_AREA
        )
        for screen in screens.reshape(-1, *screens.shape[-3:])
    ]
    return np.stack(frames).reshape(*screens.shape[:-3], *FRAME_SHAPE)
