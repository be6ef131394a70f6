"""An environment for each peer, since their pins conflict. All get our version of torch."""

import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

WORK = Path(".bench").absolute()
REQUIREMENTS = {
    "d3rlpy": ["d3rlpy"],
    "tianshou": ["tianshou"],
    "torchrl": ["torchrl"],
    "sb3": ["stable-baselines3", "ale-py", "opencv-python-headless"],
    "rliable": ["rliable", "pandas<3"],
}


def peer_python(peer: str) -> Path:
    """The interpreter of that peer's environment, which is made on first use."""
    folder = WORK / "environments" / peer
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"installing {peer}", flush=True)
        venv.create(folder, clear=True, symlinks=True)
        torch = [] if peer == "rliable" else [f"torch=={version('torch').partition('+')[0]}"]
        install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
        subprocess.run([*install, *REQUIREMENTS[peer], *torch], check=True)
        ready.touch()
    return python
