"""A collection from start to finish: logging every step, and resuming after a stop."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from typing import Any

import torch

from offline_dqn.data.dataset import Dataset
from offline_dqn.errors import DamagedError, UserError
from offline_dqn.fast import accelerate
from offline_dqn.files import agent_path, refuse_overwrite, sole_writer
from offline_dqn.progress import every, progress_bar, say
from offline_dqn.schema import flattened
from offline_dqn.storage.episode import Header
from offline_dqn.storage.staging import Journal, has_checkpoint, saved_state, staging_folder
from offline_dqn.system import usable_cores
from offline_dqn.training import hardware
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.online import OnlinePhase, split_cores
from offline_dqn.training.playing import Player
from offline_dqn.training.starting_point import StartingPoint, starting_point

_CHECK_EVERY_STEPS = 5_000
_PLAYED_FROM = ("policy", "initial_weights_sha256", "mixed_with", "code")


def collect(settings: CollectSettings) -> Dataset:
    """Log `settings.steps` transitions to `settings.out`, continuing an interrupted attempt."""
    device, start = hardware.choose_device(settings), starting_point(settings)
    learns = settings.policy == "online"
    with sole_writer(settings.out):
        if _is_finished(start):
            say(f"skipping {settings.out}: it is already collected")
        else:
            with hardware.configured(device, split_cores(start.settings)[0] if learns else 1):
                _collect(start, device)
    return Dataset(settings.out)


def is_finished(settings: CollectSettings) -> bool:
    """Whether `collect` would find its work done."""
    return settings.out.is_file() and _is_finished(starting_point(settings))


def _is_finished(start: StartingPoint) -> bool:
    settings = start.settings
    return (
        not (settings.overwrite or has_checkpoint(staging_folder(settings.out)))
        and _wrote_out(start)
        and (settings.policy != "online" or agent_path(settings.out).is_file())
    )


def _wrote_out(start: StartingPoint) -> bool:
    """Whether the file at `out` is whole, and what these settings give."""
    try:
        dataset = Dataset(start.settings.out)
        return _identity(dataset.header) == _identity(start.header) and bool(dataset.content_hash)
    except UserError:
        return False


def _identity(header: Header) -> dict[str, Any]:
    """What shapes the data. Versions do not: a resumed collection checks the frames instead."""
    facts = {key: header.provenance.get(key) for key in _PLAYED_FROM}
    facts |= {"rom_md5": header.rom_md5, "protocol": header.protocol.identity()}
    return flattened(facts | header.provenance.get("settings", {}))


def _collect(start: StartingPoint, device: torch.device) -> None:
    settings, folder = start.settings, staging_folder(start.settings.out)
    state = _state_to_resume(start)
    if not (state and _wrote_out(start)):  # else it was stopped between the dataset and its agent
        refuse_overwrite(settings.out, settings.overwrite)
        if not _plays_own_agent(start):
            refuse_overwrite(agent_path(settings.out), settings.overwrite)
    restarts = state["restarts"] + 1 if state else 0
    with _player(start, device) as player, Journal(folder, start.header) as journal:
        if state:
            with _or_start_again(settings):
                journal.resume(state)
            player.load_state_dict(state.pop("player"))
        fixed = {"identity": _identity(start.header), "restarts": restarts}
        checkpoint_due = every(settings.checkpoint_seconds)
        for _ in _play(player, journal, settings.steps):
            if checkpoint_due() or player.finished:
                journal.checkpoint(fixed | {"player": player.state_dict()})
        facts: dict[str, Any] = {"version": version("offline_dqn"), "restarts": restarts}
        if start.policy:
            facts["weights_sha256"] = start.policy.weights_sha256
        if settings.policy == "online":
            facts["final_score"] = player.recent_score
        provenance = start.header.provenance | facts
        with _or_start_again(settings):
            journal.write(settings.out, start.header.model_copy(update={"provenance": provenance}))
    _settle_agent(start)
    shutil.rmtree(folder)


@contextmanager
def _player(start: StartingPoint, device: torch.device) -> Iterator[OnlinePhase | Player]:
    settings, policy, actor = start.settings, start.policy, None
    if policy:
        policy.network.to(device)
        if settings.policy == "online":
            phase = OnlinePhase(
                policy,
                settings,
                settings,
                device,
                start.logged,
                lost_life_ends_returns=settings.returns_stop_at_lost_life,
                is_new=not settings.start_from,
            )
            with closing(phase):
                yield phase
            return
        if settings.fast_paths:
            accelerate(policy.network)
        actor = policy.actor(settings.emulators)
    yield Player(
        start.header.protocol,
        actor,
        lambda steps: settings.epsilon,
        settings.emulators,
        settings.steps,
        settings.seed,
        usable_cores() if settings.threads == "auto" else settings.threads,
    )


def _play(player: OnlinePhase | Player, journal: Journal, total: int) -> Iterator[None]:
    """Yield after each stretch."""
    checked_at = player.steps
    with progress_bar("collecting", total, "steps", initial=player.steps) as bar:
        while not player.finished:
            journal.add(player.step())
            due = player.steps >= min(checked_at + _CHECK_EVERY_STEPS, total)
            if due and isinstance(player, OnlinePhase):
                player.learner.read_metrics()  # which raises if it has diverged
                checked_at = player.steps
            if (score := player.recent_score) is not None:
                bar.set_postfix_str(f"latest episodes {score:.1f}", refresh=False)
            bar.update(player.steps - bar.n)
            yield


def _state_to_resume(start: StartingPoint) -> dict[str, Any] | None:
    folder = staging_folder(start.settings.out)
    with _or_start_again(start.settings):
        state = saved_state(folder)
    if state is None:
        return None
    if "identity" not in state:
        cause = "from an older version of offline_dqn; finish it with that version"
    else:
        theirs, ours = state["identity"], _identity(start.header)
        differing = sorted(key for key in theirs | ours if theirs.get(key) != ours.get(key))
        if not differing:
            return state
        shown = " ".join(f"{key}={theirs.get(key)}" for key in differing[:4])
        cause = f"with other settings ({shown}); repeat its command to finish it"
    raise UserError(
        f"{folder} holds an unfinished collection {cause}, change out, or delete that folder to "
        "discard it"
    )


@contextmanager
def _or_start_again(settings: CollectSettings) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        folder = staging_folder(settings.out)
        raise UserError(f"{error}; delete {folder} to start this collection again") from None


def _plays_own_agent(start: StartingPoint) -> bool:
    """Whether the policy that plays is the file beside `out`, which is then rightly there."""
    agent = agent_path(start.settings.out)
    playing = start.settings.policy != "online" and start.policy_file
    return bool(playing and agent.exists() and agent.samefile(playing))


def _settle_agent(start: StartingPoint) -> None:
    """Leave beside the dataset only an agent that played it."""
    agent = agent_path(start.settings.out)
    if start.policy and start.settings.policy == "online":
        start.policy.save(agent)
    elif agent.exists() and not _plays_own_agent(start):
        agent.unlink()
        say(f"removed {agent}, the agent of the dataset that was overwritten")
