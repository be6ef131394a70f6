"""Decision Transformer (Chen et al. 2021): predict each action from the return still to come."""

from typing import Annotated, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from offline_dqn.agents.algorithm import Algorithm, History, Loss
from offline_dqn.agents.losses import at_actions, imitation, only_legal
from offline_dqn.agents.networks import Decision, EncodingNetwork
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.settings import Architecture, Count


class Transformer(EncodingNetwork):
    return_scales: Tensor

    def __init__(self, architecture: Architecture, num_actions: int, dt: "DT") -> None:
        super().__init__(architecture)
        self.context, width = dt.context, dt.width
        self.register_buffer("return_scales", torch.tensor(dt.return_scales), persistent=False)
        self.embed_observation, self.embed_return = self.layer(width), nn.Linear(1, width)
        self.embed_action = nn.Embedding(num_actions, width)
        self.embed_timestep = nn.Embedding.from_pretrained(
            torch.zeros(dt.max_timestep, width), freeze=False
        )
        self.places = nn.Parameter(torch.zeros(3 * dt.context, width))
        self.dropout, self.norm = nn.Dropout(dt.dropout), nn.LayerNorm(width)
        sizes = (width, dt.attention_heads, 4 * width, dt.dropout, "gelu")
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, batch_first=True, norm_first=True)
            for _ in range(dt.layers)
        )
        self.logits = nn.Linear(width, num_actions, bias=False)

    def forward(
        self, features: Tensor, returns: Tensor, actions: Tensor, timesteps: Tensor
    ) -> Tensor:
        """Logits (B, K, actions) for K steps, each from what came before its own action."""
        embedded = self.embed_return(returns[..., None]), self.embed_observation(features)
        steps = torch.stack([*embedded, self.embed_action(actions)], 2).tanh()
        times = self.embed_timestep(timesteps.clamp(max=self.embed_timestep.num_embeddings - 1))
        tokens = (steps + times[:, :, None]).flatten(1, 2)[:, :-1]
        count = tokens.shape[1]
        tokens = self.dropout(tokens + self.places[:count])
        causal = tokens.new_full((count, count), -torch.inf).triu(1)
        for block in self.blocks:
            tokens = block(tokens, causal, is_causal=True)
        return self.logits(self.norm(tokens[:, 1::3]))

    def on_logged(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, actions and mask of the window that ends at each row."""
        window = batch.sequence(self.context)
        returns = window.returns_to_go / self.return_scales[batch.tasks, None]
        logits = self(window.encode(self.encoder), returns, window.actions, window.timesteps)
        legal = None if batch.legal is None else batch.legal[:, None]
        return only_legal(logits, legal), window.actions, window.mask

    def decide_logged(self, batch: Batch) -> Decision:
        logits, _, mask = self.on_logged(batch)
        return Decision(at_actions(logits, mask.sum(1) - 1))

    def example_inputs(self, observations: Tensor) -> dict[str, Tensor]:
        blank = torch.zeros(len(observations), self.context)
        return {
            "observations": torch.stack([observations] * self.context, 1),
            "returns_to_go": blank,
            "taken_actions": blank.long(),
            "timesteps": blank.long(),
            "lengths": torch.ones(len(observations)).long(),
        }

    def decide_window(self, task: int, observations: Tensor, *steps: Tensor) -> Decision:
        returns, actions, timesteps, lengths = steps
        features = self.encoder(observations.flatten(0, 1)).unflatten(0, (-1, self.context))
        logits = self(features, returns / self.return_scales[task], actions, timesteps)
        return Decision(at_actions(logits, lengths - 1))

    def decide(self, stacks: Tensor) -> Decision:
        raise UserError(
            "a Decision Transformer decides from its episode so far, not from one observation; "
            "play it with evaluate, or with policy.actor(1)"
        )


class Context(History):
    """Each lane's latest steps, oldest first as in training. An observation is encoded once."""

    def __init__(self, network: Transformer, lanes: int, task: int, dt: "DT") -> None:
        self._network, self._scale = network, dt.return_scales[task]
        self._target = dt.best_returns[task] if dt.target_return is None else dt.target_return
        self._limit = 1.0 if dt.clipped[task] else torch.inf
        blank = network.return_scales.new_zeros(lanes, dt.context)
        self.state = {
            "features": blank.new_zeros(lanes, dt.context, network.encoder.width),
            "returns": blank,
            "actions": blank.long(),
            "timesteps": blank.long(),
        }

    def decide(
        self, observations: Tensor, last_rewards: Tensor, last_actions: Tensor, lanes: Tensor
    ) -> Decision:
        state, begins = self.state, last_actions < 0
        timestep = torch.where(begins, 0, state["timesteps"][lanes].amax(1) + 1)
        last, full = self._network.context - 1, lanes[timestep >= self._network.context]
        before, now = (timestep - 1).clamp(0, last), timestep.clamp(max=last)
        earned = last_rewards.clamp(-self._limit, self._limit)
        wanted = torch.where(begins, self._target, state["returns"][lanes, before] - earned)
        state["actions"][lanes, before] = last_actions.clamp(min=0)
        for column in state.values():
            column[full] = column[full].roll(-1, 1)
            column[lanes[begins]] = 0
        state["features"][lanes, now] = self._network.encoder(observations)
        state["returns"][lanes, now], state["timesteps"][lanes, now] = wanted, timestep
        features, returns, actions, timesteps = (column[lanes] for column in state.values())
        logits = self._network(features, returns / self._scale, actions, timesteps)
        return Decision(at_actions(logits, now))


class DT(Algorithm):
    scalar_only: ClassVar[str] = "a Decision Transformer learns no values, so it has no value head"
    offline_only: ClassVar[str] = "a Decision Transformer learns from finished episodes"
    masks_actions: ClassVar[bool] = True

    target_return: float | None = None
    context: Annotated[int, Field(ge=1, le=1000)] = 8
    layers: Count = 2
    width: Count = 128
    attention_heads: Count = 4
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    max_timestep: Count = 4096
    # From the data, for each game.
    best_returns: tuple[float, ...] = Field((1.0,), exclude=True)
    return_scales: tuple[float, ...] = Field((1.0,), exclude=True)
    clipped: tuple[bool, ...] = Field((False,), exclude=True)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.attention_heads:
            raise ValueError("algo.width must be a multiple of algo.attention_heads")
        return self

    def adapted_to_data(self, data: Selection) -> Self:
        games = data.per_task()
        if self.target_return is not None and len(games) > 1:
            raise UserError("one algo.target_return cannot suit several games; leave it out")
        if any(len({d.header.rewards_clipped for d in game.datasets}) > 1 for game in games):
            raise UserError("algo=dt cannot mix clipped and raw returns; train on one kind of data")
        found = {
            "best_returns": tuple(float(game.returns.max()) for game in games),
            "return_scales": tuple(float(abs(game.returns).max()) or 1.0 for game in games),
            "clipped": tuple(game.header.rewards_clipped for game in games),
        }
        return self.model_copy(update=found)

    def unused_keys(self) -> set[str]:
        return {"dueling", "loss", "gamma", "n_step", "target"}

    def build_network(self, architecture: Architecture, num_actions: int) -> Transformer:
        return Transformer(architecture, num_actions, self)

    def build_history(self, network: Transformer, lanes: int, task: int) -> Context:
        return Context(network, lanes, task, self)

    def loss(self, network: Transformer, target: Target, batch: Batch) -> Loss:
        logits, actions, mask = network.on_logged(batch)
        each = imitation(logits.transpose(1, 2), actions) * mask
        return Loss(each.sum(1) / mask.sum(1).float().mean())
