"""A user's encoder, `network=FILE.py:Class`, checked against its contract."""

import torch
from torch import Tensor, nn

from offline_dqn.agents.modes import evaluating
from offline_dqn.agents.own_code import load_class
from offline_dqn.envs.environment import Observations
from offline_dqn.errors import UserError

_TRIAL_BATCH = 3


class OwnEncoder(nn.Module):
    def __init__(self, source: str, observations: Observations) -> None:
        super().__init__()
        kind, shape = load_class(source, nn.Module, "network", afresh=False), observations.shape
        trial = torch.zeros(_TRIAL_BATCH, *shape, dtype=getattr(torch, observations.dtype))
        contract = (
            f"network={source}: {kind.__name__}({shape}) must map {observations.dtype} "
            f"observations {('B', *shape)} to float32 features (B, width)"
        ).replace("'B'", "B")
        try:
            self.module = kind(shape)
            with evaluating(self.module):  # this pass also gives lazy layers their weights
                features = self.module(trial)
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise UserError(f"{contract}, but: {cause}") from error
        if not isinstance(features, Tensor):
            raise UserError(f"{contract}, not to a {type(features).__name__}")
        if features.shape[:-1] != (_TRIAL_BATCH,) or features.dtype != torch.float32:
            found = f"{features.dtype} {tuple(features.shape)}"
            raise UserError(f"{contract}, but a batch of {_TRIAL_BATCH} gave {found}")
        self.width = features.shape[1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.module(observations)
