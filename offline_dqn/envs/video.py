"""A video of one episode."""

from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from offline_dqn.envs.emulator import screens
from offline_dqn.envs.protocol import SCREEN_SHAPE, Protocol
from offline_dqn.errors import UserError
from offline_dqn.files import replacing

_CONSOLE_FPS = 60
_ENCODINGS = {
    ".mp4": ("libx264", "yuv420p"),
    ".webm": ("libvpx-vp9", "yuv420p"),
    ".gif": ("gif", "rgb8"),
}


def check_video_name(path: Path) -> None:
    if path.suffix not in _ENCODINGS:
        raise UserError(f"video={path} should end in {', '.join(_ENCODINGS)}")


def write_video(path: Path, protocol: Protocol, seed: int, actions: np.ndarray) -> None:
    codec, pixels = _ENCODINGS[path.suffix]
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        encoder = imageio_ffmpeg.write_frames(
            scratch,
            SCREEN_SHAPE[::-1],
            fps=_CONSOLE_FPS / protocol.frame_skip,
            codec=codec,
            pix_fmt_out=pixels,
            macro_block_size=2,
            output_params=["-f", path.suffix[1:]],
        )
        with closing(encoder):
            encoder.send(None)
            for screen in screens(protocol, seed, actions):
                encoder.send(screen)
