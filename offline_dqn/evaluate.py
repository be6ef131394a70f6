"""`python -m offline_dqn.evaluate`: score a saved policy, by playing or from logged data."""

from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from offline_dqn.cli.app import run_command
from offline_dqn.cli.config import compose
from offline_dqn.envs.games import normalized_score
from offline_dqn.files import refuse_overwrite
from offline_dqn.progress import progress_bar
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.settings import (
    Count,
    Machine,
    Names,
    Probability,
    Seed,
    UserPath,
)
from offline_dqn.storage.cards import PolicyPath

if TYPE_CHECKING:
    import torch

    from offline_dqn.agents.policy import Policy


class EvaluateSettings(Machine):
    policy: PolicyPath
    algorithm: str | None
    episodes: Annotated[int, Field(ge=0, le=100_000)]
    epsilon: Probability
    seed: Seed
    video: UserPath | None
    overwrite: bool
    dataset: Names | None
    fqe_updates: Count

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.episodes and (self.video or not self.dataset):
            raise ValueError("episodes=0 plays nothing; raise it, or give a dataset and no video")
        return self


def _evaluate(settings: EvaluateSettings) -> None:
    from offline_dqn.agents.policy import load_policy
    from offline_dqn.training import hardware

    device = hardware.choose_device(settings)
    policy = load_policy(settings.policy, device, settings.algorithm)
    with hardware.torch_state(device, settings.seed, hardware.thread_count(settings)):
        if settings.episodes:
            _play(policy, settings)
        if settings.dataset:
            _estimate(policy, settings, device)


def _play(policy: "Policy", settings: EvaluateSettings) -> None:
    from offline_dqn.envs.video import check_video_name, write_video
    from offline_dqn.training.evaluation import Evaluator

    if settings.video:
        check_video_name(settings.video)
        refuse_overwrite(settings.video, settings.overwrite)
    evaluator = Evaluator(policy.protocol, settings.seed, settings.epsilon, settings.episodes)
    episodes = evaluator.episodes(policy, settings.episodes)
    played = sorted(progress_bar("playing", settings.episodes, "episodes", iterable=episodes))
    scores = [episode.score for episode in played]
    print(f"score: {fmean(scores):.2f}")
    print(f"normalized_score: {normalized_score(policy.protocol.game, fmean(scores)):.3f}")
    print(f"episode_scores: {scores}")
    if settings.video:
        write_video(settings.video, policy.protocol, played[0].emulator_seed, played[0].actions)
        print(f"video: {settings.video}")


def _estimate(policy: "Policy", settings: EvaluateSettings, device: "torch.device") -> None:
    from offline_dqn.data.loading import load_dataset
    from offline_dqn.data.selection import Selection
    from offline_dqn.training.value_estimation import FQE_SETTINGS, estimate_value

    data = Selection([load_dataset(name) for name in settings.dataset or []])
    learning = TrainSettings.check(compose("train", FQE_SETTINGS | {"gamma": policy.gamma}))
    estimate = estimate_value(policy, data, learning, settings.fqe_updates, device)
    print(f"fqe_value_at_starts: {estimate.at_starts:.3f}")
    print(f"fqe_value_over_logged_states: {estimate.over_logged_states:.3f}")


if __name__ == "__main__":
    run_command("evaluate", EvaluateSettings, _evaluate)
