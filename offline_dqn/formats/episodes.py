"""From any source's rows to episodes that were played, with every value checked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offline_dqn.envs.cartridge import FULL_ACTION_COUNT
from offline_dqn.envs.protocol import Protocol
from offline_dqn.errors import UserError
from offline_dqn.formats.continuity import Stretch, check_lengths, idle_rows, stretches
from offline_dqn.formats.frames import arrays_in
from offline_dqn.formats.hints import ImportHints
from offline_dqn.formats.interpretation import Interpretation
from offline_dqn.formats.source import Log, Source, check_episode_length, check_size
from offline_dqn.storage.episode import EndReason, Episode
from offline_dqn.storage.limits import MAX_EPISODES

_ROWS_TO_JUDGE_ORDER = 2000
_LONGEST_BLACKOUT = 100


class EpisodeReader:
    def __init__(self, source: Source, meaning: Interpretation, hints: ImportHints) -> None:
        self._source, self._meaning, self._hints = source, meaning, hints
        self._environment, self._notes = meaning.environment, source.notes
        self._episodes = self._steps = self._begun_unseen = 0
        self._has_shown_images = False
        self._shapes: dict[int, list[tuple[int, ...]]] = {}

    def __iter__(self) -> Iterator[Episode]:
        for log in self._source.logs:
            check_lengths(log)
            self._check_shapes(log)
            self._notes.count("episodes with no steps, dropped", not len(log.actions))
            for episode in self._episodes_of(log) if len(log.actions) else ():
                self._episodes, self._steps = self._episodes + 1, self._steps + len(episode)
                check_size(self._steps)
                check_size(self._episodes, MAX_EPISODES, "episodes")
                if self._steps >= _ROWS_TO_JUDGE_ORDER:
                    self._check_order()
                yield episode
        if not self._steps:
            raise UserError("it holds no transitions")
        self._check_order()

    def _episodes_of(self, log: Log) -> Iterator[Episode]:
        doubtful = np.zeros(len(log.actions), bool)
        if self._source.own_header is None:
            doubtful = idle_rows(log, self._environment.observations.is_image)
        began, kept = True, 0
        for whole, following in _grouped(stretches(log, self._meaning.to_stacks, doubtful)):
            held = self._while_frames_were_written(whole, following)
            if not held:
                continue
            midway = log.midway is not None and log.midway[held[0].start]
            began = (began or held[0].padded) and not midway
            episode, ended = self._episode(log, held, following, began)
            self._check_values(episode, held[0].start)
            self._begun_unseen += not began
            kept += len(episode)
            # A source that marks its own cuts also marks what begins midway.
            began = ended or (log.cuts is not None and log.cuts[held[-1].stop - 1])
            yield episode
        self._notes.count("rows with no play or never written, dropped", len(log.actions) - kept)

    def _while_frames_were_written(
        self, held: list[Stretch], following: Stretch | None
    ) -> list[Stretch]:
        """Without the end of an episode whose actions were still logged, but whose images not."""
        if self._source.own_header is not None or not self._environment.observations.is_image:
            return held
        shown = np.concatenate([part.frames.reshape(len(part.frames), -1).any(1) for part in held])
        self._has_shown_images |= bool(shown.any())
        steps = int(np.flatnonzero(shown).max(initial=-1)) + 1
        stays_black = following is not None and not following.frames.any()
        is_lost = not steps or stays_black or len(shown) - steps >= _LONGEST_BLACKOUT
        if steps == len(shown) or not (is_lost and self._has_shown_images):
            return held
        stop = held[0].start + steps
        kept = (part for part in held if part.start < stop)
        return [p._replace(frames=p.frames[: stop - p.start], next_frame=None) for p in kept]

    def _episode(
        self, log: Log, held: list[Stretch], following: Stretch | None, began: bool
    ) -> tuple[Episode, bool]:
        """The episode of these rows, and whether play ended with it."""
        rows = slice(held[0].start, held[-1].stop)
        last = rows.stop - 1
        at_limit = rows.stop - rows.start >= self._environment.max_episode_steps
        terminal = bool(log.terminals[last])
        if terminal and at_limit and self._source.time_limits_are_terminals:
            terminal = False
            self._notes.count("terminals at the time limit, read as timeouts")
        ended = bool(log.ends[last]) or at_limit
        went_on = following is not None or log.ends[last:].any()
        cut = not ended and (went_on or (log.cuts is not None and log.cuts[last]))
        if following is not None and not log.ends[last]:
            self._notes.count("unmarked breaks between rows, where episodes were cut")

        if cut or not began or self._source.episodes_are_lives:  # its return is no score
            reason = EndReason.UNKNOWN if terminal else EndReason.COLLECTION_STOPPED
        else:
            known = EndReason.of_step(terminal, at_limit)
            reason = EndReason.UNKNOWN if known is None else known
        frames = np.concatenate([stretch.frames for stretch in held])
        final = self._final_frame(held[-1], following, log)
        episode = Episode(frames, log.actions[rows], log.rewards[rows], final, terminal, reason)
        return replace(episode, **log.stated), ended

    def _final_frame(self, last: Stretch, following: Stretch | None, log: Log) -> np.ndarray | None:
        final = last.next_frame
        if final is None or self._source.own_header is not None:
            return final
        is_blank = self._environment.observations.is_image and not final.any()
        is_reset = (
            log.next_observations is not None
            and following is not None
            and np.array_equal(final, following.frames[0])
        )
        if is_blank or is_reset:
            self._notes.count("final observations that are blank or the next episode's, dropped")
            return None
        return final

    def _check_shapes(self, log: Log) -> None:
        for role, observations in enumerate((log.observations, log.next_observations)):
            if observations is not None:
                shapes = [tuple(array.shape[1:]) for array in arrays_in(observations)]
                # Atari's next observation may be a single frame beside a stack.
                key = role if isinstance(self._environment, Protocol) else 0
                if shapes != (first := self._shapes.setdefault(key, shapes)):
                    raise UserError(f"its observations change shape: {first}, {shapes}")

    def _check_values(self, episode: Episode, first_row: int) -> None:
        environment, count = self._environment, self._meaning.action_limit
        with np.errstate(over="ignore"):
            finite = np.isfinite(episode.rewards.astype(np.float32))
        allowed = np.isin(episode.actions, range(count))
        where = f"episode {self._episodes}, step"
        if not finite.all():
            step = finite.argmin()
            raise UserError(f"{where} {step}: reward {episode.rewards[step]} is not finite")
        if not allowed.all():
            action = episode.actions[allowed.argmin()]
            raise UserError(
                f"{where} {allowed.argmin()}: action {action} is not one of {environment.name}'s "
                f"{count}{self._advice_on(action)}"
            )
        for frames in (episode.observations, episode.final_observation):
            if frames is not None and frames.dtype.kind == "f" and not np.isfinite(frames).all():
                raise UserError(f"episode {self._episodes} has an observation that is not finite")

        limit = environment.max_episode_steps
        if len(episode) > limit + 1:  # a limit in frames can fall inside a step
            if self._source.own_header is None and "max_episode_steps" not in self._hints.rules:
                raise UserError(
                    f"the {len(episode):,} steps from row {first_row:,} are more than "
                    f"{environment.name}'s time limit of {limit:,}, so episodes seem to be joined; "
                    "add an array of timeouts or, if its limit was higher, "
                    + self._hints.protocol_with(max_episode_steps="LIMIT")
                )
            self._notes.count("episodes that are longer than the time limit")

    def _advice_on(self, action: float) -> str:
        if action % 1:
            return "; continuous actions are not supported"
        if isinstance(self._environment, Protocol) and 0 <= action < FULL_ACTION_COUNT:
            keys = self._hints.protocol_with(full_action_space="true")
            return f"; check the game or, if it was played with all 18 actions, add {keys}"
        return ""

    def _check_order(self) -> None:
        if self._begun_unseen >= max(4, self._steps / 4):
            raise UserError(
                f"its rows are not in order: {self._begun_unseen:,} of {self._steps:,} do not "
                "follow from the row before, by its next observations, stacks, step counter or "
                "ids; save each episode's steps in turn, not shuffled and not mixed with those of "
                "parallel environments, or remove an array that means something else"
            )


def _grouped(parts: Iterator[Stretch]) -> Iterator[tuple[list[Stretch], Stretch | None]]:
    """Stretches that join up, and the one after them."""
    held: list[Stretch] = []
    for stretch in parts:
        if held and not stretch.joined:
            yield held, stretch
            held = []
        held.append(stretch)
        check_episode_length(stretch.stop - held[0].start)
    if held:
        yield held, None
