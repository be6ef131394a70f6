"""The `evaluate` command: score saved policies, and store the scores with their run."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from statistics import fmean

import torch

from offline_dqn.agents.own_code import code_hash, format_1_hash
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import code_identity
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.envs.environment import GymEnvironment
from offline_dqn.envs.games import normalized_score
from offline_dqn.envs.protocol import Protocol, protocol_of
from offline_dqn.envs.registered import gym_environment
from offline_dqn.envs.video import check_video_name, write_video
from offline_dqn.errors import UserError, unknown
from offline_dqn.files import refuse_overwrite, sole_writer
from offline_dqn.formats.hints import ImportHints
from offline_dqn.progress import progress_bar
from offline_dqn.runs.folder import RunFolder, conditions_of
from offline_dqn.runs.policies import PolicyFile, find_policy, games_of, kept_policy
from offline_dqn.runs.settings import EvaluateSettings
from offline_dqn.training import hardware
from offline_dqn.training.evaluation import EPSILON, Match, episode_rows
from offline_dqn.training.scoring import estimate_row, estimates


def evaluate(settings: EvaluateSettings) -> None:
    device = hardware.choose_device(settings)
    files = _files(settings)
    with hardware.configured(device, hardware.thread_count(settings)), ExitStack() as stack:
        if settings.video:
            check_video_name(settings.video)
            stack.enter_context(sole_writer(settings.video))
            refuse_overwrite(settings.video, settings.overwrite)
        data = (
            Selection([load_dataset(name, **settings.hints) for name in settings.dataset])
            if settings.dataset
            else None
        )
        for file in files:
            saved = file.load(device, settings.algorithm, settings.network)
            policy = _in_named_environment(saved, settings)
            if file.run and (len(files) > 1 or file.path != file.run.policy):
                print(f"checkpoint: {file.updates}")
            if file.run and (cause := _unlike_its_run(file.run, saved, policy)):
                file = file._replace(updates=None)
                print(f"not stored: {cause}")
            if settings.episodes:
                _play(file, policy, settings)
            if data:
                _estimate(file, policy, data, settings, device)


def _files(settings: EvaluateSettings) -> list[PolicyFile]:
    if settings.checkpoint != "all":
        return [find_policy(settings.policy, settings.checkpoint)]
    run = find_policy(settings.policy).run
    if run is None:
        raise UserError(f"{settings.policy} is no run, so has no checkpoints; leave checkpoint out")
    return [kept_policy(run, updates) for updates in run.kept_policies()]


def _unlike_its_run(run: RunFolder, saved: Policy, playing: Policy) -> str | None:
    """Why these scores would not be the run's. Other code may fit the same weights."""
    if playing.protocol != saved.protocol:
        return f"train with env={playing.protocol.name} for a score in reports"
    hash_of = code_hash if run.record["format_version"] > 1 else format_1_hash
    for name, code in code_identity(saved.algorithm, saved.architecture, hash_of).items():
        if isinstance(code, str) and code != run.record["code"].get(name):
            return f"the code of your {name} is not that which {run.path} was trained with"
    return None


def _in_named_environment(policy: Policy, hints: ImportHints) -> Policy:
    """A policy plays as it was trained. Naming that outright answers a doubt about its data."""
    own = policy.protocol
    if hints.env not in (None, own.name):
        if not (isinstance(own, GymEnvironment) and policy.cannot_score):
            raise UserError(f"that policy plays {own.name}, not {hints.env}; leave env out")
        named, num_actions = gym_environment(str(hints.env))
        if (named.observations, num_actions) != (own.observations, policy.num_actions):
            raise UserError(
                f"{hints.env} has {num_actions} actions and observations of shape "
                f"{named.observations.shape}, but that policy has {policy.num_actions} and "
                f"{own.observations.shape}"
            )
        policy = replace(policy, protocol=named, unscorable={})
    implied = protocol_of(hints.game) if hints.game and isinstance(own, Protocol) else {}
    for key, value in (implied | hints.rules).items():
        if key not in type(own).model_fields:
            raise unknown("protocol key", key, type(own).model_fields)
        if getattr(policy.protocol, key) != value:
            raise UserError(
                f"that policy was trained, and plays, with {key}={getattr(policy.protocol, key)}, "
                f"not {value}; leave {'protocol' if key in hints.rules else 'game'} out"
            )
    return (
        replace(policy, unscorable={}) if hints.protocol and isinstance(own, Protocol) else policy
    )


def _seed(file: PolicyFile, settings: EvaluateSettings) -> int:
    """By default a run plays on from the episodes that `train` played."""
    if settings.seed is not None:
        return settings.seed
    return file.run.record["settings"]["seed"] if file.run else 0


def _play(file: PolicyFile, policy: Policy, settings: EvaluateSettings) -> None:
    usual = conditions_of(file.run.asked_evaluation()) if file.run else {"epsilon": EPSILON}
    conditions = usual | conditions_of(dict(settings))
    aim = "" if settings.target_return is None else "a target_return"
    games = games_of(policy, settings.game, only_one_for="a video" if settings.video else aim)
    for game in games:
        if cause := policy.for_game(game).cannot_score:
            if len(games) == 1:
                raise UserError(f"{file.path} cannot be scored: {cause}")
            print(f"{game} is not scored: {cause}")
            continue
        seed = _seed(file, settings)
        match = Match(game, settings.episodes, seed, fast_paths=settings.fast_paths, **conditions)
        with progress_bar("playing", settings.episodes, "episodes") as bar:
            played = match.play(policy, bar.update)
        scores = [episode.score for episode in played]
        if len(policy.environments) > 1:
            print(f"game: {game}")
        print(f"score: {fmean(scores):.2f}")
        print(f"normalized_score: {normalized_score(game, fmean(scores)):.3f}")
        print(f"episode_scores: {scores}")
        if file.run and file.updates is not None:
            with _storing(file.run):
                file.run.add_episodes(episode_rows(file.updates, match, played))
                if conditions != usual:
                    print(f"reports list these apart from the run's episodes at {_words(usual)}")
        if settings.video:
            environment, first = policy.for_game(game).protocol, played[0]
            write_video(settings.video, environment, first.emulator_seed, first.actions)
            print(f"video: {settings.video}")


def _estimate(
    file: PolicyFile,
    policy: Policy,
    data: Selection,
    settings: EvaluateSettings,
    device: torch.device,
) -> None:
    values = estimates(policy, data, settings.fqe_updates, device, _seed(file, settings))
    for name, value in values.items():
        print(f"{name}: {value:.3f}")
    if file.run and file.updates is not None:
        with _storing(file.run):
            file.run.add_estimate(estimate_row(file.updates, data, settings.fqe_updates) | values)


@contextmanager
def _storing(run: RunFolder) -> Iterator[None]:
    """Somebody else's run can be scored too."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        print(f"not stored: {run.path} cannot be written to")


def _words(conditions: dict[str, float]) -> str:
    return " ".join(f"{name}={value:g}" for name, value in conditions.items())
