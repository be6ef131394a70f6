"""The network that online and offline learning share."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from offline_dqn.agents.encoders import build_encoder, fit_inputs
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.layers import OutputLinear, initialise_as_dopamine
from offline_dqn.agents.losses import only_legal
from offline_dqn.agents.noise import add_noise
from offline_dqn.agents.own_encoder import OwnEncoder
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture


class Decision(NamedTuple):
    preferences: Tensor
    """(B, actions). The policy takes the largest."""
    q_values: Tensor | None = None


class Network(nn.Module):
    """What an algorithm trains: observations as stored in, a policy out."""

    def decide(self, stacks: Tensor) -> Decision:
        raise NotImplementedError

    def decide_among(self, stacks: Tensor, legal: Tensor | None) -> Decision:
        """`decide`, where only some actions are the game's."""
        preferences, q_values = self.decide(stacks)
        return Decision(only_legal(preferences, legal), q_values)

    def decide_logged(self, batch: Batch) -> Decision:
        """What the policy would have done in place of `batch.actions`."""
        return self.decide_among(batch.observations, batch.legal)

    def example_inputs(self, observations: Tensor) -> dict[str, Tensor]:
        """The inputs of its exported graph. Any beyond `observations` go to `decide_window`."""
        return {"observations": observations}

    def decide_window(self, task: int, observations: Tensor, *steps: Tensor) -> Decision:
        raise NotImplementedError

    def fit_inputs(self, mean: Tensor, std: Tensor) -> None:
        """Standardise observations that are not screens by these statistics."""
        fit_inputs(self, mean, std)


class EncodingNetwork(Network):
    """A network on the encoder that `network=` names. It gives `encoder.width` features."""

    def __init__(self, architecture: Architecture, dueling: bool = False) -> None:
        super().__init__()
        self.architecture, self.has_layer_norm = architecture, architecture.network == "small"
        name, observations = architecture.network, architecture.observations
        if architecture.has_own_network:
            self.encoder = OwnEncoder(name, observations)
        else:
            encoder = build_encoder(name, dueling, architecture.centre_small, observations)
            self.encoder = self._as_set(encoder)

    def layer(self, outputs: int) -> nn.Module:
        """A linear layer on the features, with the noise and initialisation that are set."""
        return self._as_set(nn.Linear(self.encoder.width, outputs))

    def _as_set(self, part: nn.Module) -> Any:
        holder = nn.ModuleList([part])
        if self.architecture.network == "dopamine":
            initialise_as_dopamine(holder, xavier=self.architecture.head == "scalar")
        if self.architecture.noisy:
            add_noise(holder)
        return holder[0]


class QNetwork(EncodingNetwork):
    def __init__(self, architecture: Architecture, num_actions: int) -> None:
        super().__init__(architecture, architecture.dueling)
        self.num_actions = num_actions
        self.head = HEADS[architecture.head](architecture, self.encoder.width)
        # Our encoders end in a hidden layer, half of which each dueling stream takes. A user's
        # features may be places on the screen, so both streams get them all.
        self._halves = architecture.dueling and not architecture.has_own_network
        width, size = self.encoder.width // (1 + self._halves), self.head.size
        self.output = self._as_set(OutputLinear(width, num_actions * size))
        self.value = self._as_set(OutputLinear(width, size)) if architecture.dueling else None

    def forward(self, stacks: Tensor) -> Tensor:
        """The head's outputs, (B, actions, N)."""
        return self.outputs(self.encoder(stacks))

    def outputs(self, features: Tensor) -> Tensor:
        return self.head.outputs(features, self._streams)

    def q_values(self, features: Tensor) -> Tensor:
        return self.head.q_values(self.outputs(features))

    def decide(self, stacks: Tensor) -> Decision:
        q_values = self.q_values(self.encoder(stacks))
        return Decision(q_values, q_values)

    def _streams(self, features: Tensor) -> Tensor:
        for_value, for_advantages = features.chunk(2, 1) if self._halves else (features, features)
        advantages = self.output(for_advantages).unflatten(1, (self.num_actions, -1))
        if self.value is None:
            return advantages
        return advantages + (self.value(for_value)[:, None] - advantages.mean(1, keepdim=True))
