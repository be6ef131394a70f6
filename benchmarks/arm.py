"""Whether the catalogue comes out the same on this processor: `python -m benchmarks.arm`.

It replays the first episodes of each entry; with `--opencv` through OpenCV's resize, which fails on
ARM. `--whole` rebuilds and verifies instead. It needs neither torch nor Hydra, so that it can run
under qemu-user with Debian's arm64 Python and the manylinux aarch64 wheels.
"""

import argparse
import platform
import tempfile
from pathlib import Path

from offline_dqn.storage.action_log import digest, is_action_log, read_action_log
from offline_dqn.storage.cards import CATALOGUE, all_cards
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.playback import Script, replay
from offline_dqn.storage.rebuilding import rebuild
from offline_dqn.storage.verification import verify


def check_first_episodes(path: Path, count: int, opencv: bool) -> bool:
    if is_action_log(path):
        _, _, script, digests = read_action_log(path)
    else:
        dataset = DatasetFile(path)
        script, digests = Script.of(dataset), list(map(digest, dataset.episodes(range(count))))
    assert script is not None
    assert digests is not None, f"{path} has no digests; check it with --whole"
    first = script.only(range(count))
    played = replay(first, opencv=opencv)
    same = sum(digest(episode) == digests[index] for index, episode in played)
    print(
        f"{path.stem}: {same} of {count} episodes match, {len(first.actions):,} steps", flush=True
    )
    return same == count


def check_whole(path: Path, content_hash: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        if is_action_log(path):
            rebuild(path, built := Path(folder) / "rebuilt.h5")
        dataset = DatasetFile(built if is_action_log(path) else path)
        verify(dataset, with_emulator=dataset.path == path)
        print(f"{path.stem}: {len(dataset):,} steps, content hash {dataset.content_hash}")
        return dataset.content_hash == content_hash


def main() -> None:
    cards = all_cards()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(cards))
    parser.add_argument("--episodes", type=int, default=2)
    parser.add_argument("--opencv", action="store_true")
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    print(platform.machine(), flush=True)
    results = [
        check_whole(CATALOGUE / card["file"], card["content_hash"])
        if arguments.whole
        else check_first_episodes(CATALOGUE / card["file"], arguments.episodes, arguments.opencv)
        for card in (cards[name] for name in arguments.names)
    ]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
