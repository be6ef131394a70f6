"""The cached frames: small, shared, and rebuilt when damaged."""

import shutil

import numpy as np
import pytest
import torch
from support import episode, write_episodes

from offline_dqn import load_dataset
from offline_dqn.data import frame_cache
from offline_dqn.data.selection import Selection


def noise(path, lengths, seed):
    rng = np.random.default_rng(seed)
    runs = [rng.integers(256, size=(length + 1, 84, 84), dtype=np.uint8) for length in lengths]
    played = [episode(f[:-1], [0] * len(f[1:]), [0] * len(f[1:]), f[-1], False) for f in runs]
    return write_episodes(path, played)


def assert_holds_its_frames(data):
    memory = data.memory()
    frames = [frame for e in data.episodes() for frame in (*e.observations, e.final_observation)]
    np.testing.assert_array_equal(memory.stacks(torch.arange(len(memory)))[:, -1], frames)


def test_real_play_takes_a_tenth_of_its_pixels(breakout):
    assert_holds_its_frames(Selection([breakout]))
    assert Selection([breakout]).memory().frame_bytes / len(breakout) < 600


def test_full_tables_spill_and_episodes_may_end_with_a_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, "TABLE_TILES", 13_000)
    assert_holds_its_frames(Selection([noise(tmp_path / "a.h5", [256, *[1] * 20, 236, 9], 1)]))


DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "one bit": lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    "zeroed": lambda content: content[:-50] + bytes(40) + content[-10:],
    "longer": lambda content: content + bytes(4),
    "gone": None,
}


@pytest.mark.parametrize("name", ["tiles", "tile_ids", "checksums"])
@pytest.mark.parametrize("seeds", [[2], [2, 3]])
def test_a_damaged_cache_is_rebuilt(tmp_path, capsys, name, seeds):
    data = Selection([noise(tmp_path / f"{seed}.h5", [3, 2], seed) for seed in seeds])
    path = frame_cache.cached_frames(data.datasets) / name
    intact = path.read_bytes()
    for damage in DAMAGE.values():
        path.unlink()
        if damage:
            path.write_bytes(damage(intact))
        assert_holds_its_frames(data)
        assert path.read_bytes() == intact
        assert "damaged" in capsys.readouterr().err


def test_the_cache_goes_by_content(tmp_path):
    first = noise(tmp_path / "a.h5", [3], 4)
    folder = frame_cache.cached_frames([first])
    copy = load_dataset(shutil.copy(first.path, tmp_path / "b.h5"))
    assert frame_cache.cached_frames([copy]) == folder
    first.path.unlink()
    assert_holds_its_frames(Selection([noise(tmp_path / "a.h5", [3], 5)]))


def test_runs_share_a_memory_and_a_card_gets_only_the_rows_in_use(breakout):
    for device in ("cpu", "meta"):
        ours = breakout.subset(0.3).memory(device)
        assert load_dataset(breakout.path).subset(0.3).memory(device) is ours
    part, whole = breakout.subset(0.3), Selection([breakout]).memory("meta")
    assert len(ours.tile_ids) == len(ours) == len(part) + len(part.returns)
    assert ours.frame_bytes < 0.6 * whole.frame_bytes
    assert ours.returns(0.9).is_meta
