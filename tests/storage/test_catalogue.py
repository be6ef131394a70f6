import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from support import collect_file

from offline_dqn import UserError, load_dataset, load_policy
from offline_dqn.data import loading as catalogue
from offline_dqn.envs.games import normalized_score
from offline_dqn.storage import cards
from offline_dqn.storage.action_log import read_action_log, write_action_log
from offline_dqn.storage.playback import replay
from offline_dqn.storage.rebuilding import rebuild
from offline_dqn.storage.verification import verify

LOGS = {name: card for name, card in cards.all_cards().items() if card["file"].endswith(".actions")}


def test_the_newest_entry_is_built_once_for_jobs_that_ask_together(breakout, tmp_path, monkeypatch):
    write_action_log(breakout, tmp_path / "mine-v10.actions")
    shutil.copy(breakout.path, tmp_path / "mine-v9.h5")
    for file in ("mine-v10.actions", "mine-v9.h5"):
        card = {"file": file, "content_hash": breakout.content_hash}
        (tmp_path / file).with_suffix(".yaml").write_text(yaml.safe_dump(card))
    builds = []
    monkeypatch.setattr(cards, "CATALOGUE", tmp_path)
    monkeypatch.setattr(catalogue, "rebuild", lambda *paths: builds.append(rebuild(*paths)))
    with ThreadPoolExecutor(3) as pool:
        found = {(each.name, each.content_hash) for each in pool.map(load_dataset, ["mine"] * 3)}
    assert (found, len(builds)) == ({("mine-v10", breakout.content_hash)}, 1)
    assert load_dataset("mine-v9").name == "mine-v9"


def test_the_bundled_dataset_matches_its_card():
    card = cards.find_card("pong-quickstart")
    dataset = load_dataset("pong-quickstart")
    verify(dataset, with_emulator=False)
    assert (dataset.content_hash, len(dataset)) == (card["content_hash"], card["transitions"])
    assert dataset.behaviour_score == pytest.approx(card["behaviour_score"], abs=0.05)
    assert dataset.path.stat().st_size <= 10_000_000


@pytest.mark.parametrize("name", LOGS)
def test_each_log_matches_its_card_and_its_agent_and_replays_here(name):
    card = LOGS[name]
    header, content_hash, script, _ = log = read_action_log(cards.CATALOGUE / card["file"])
    assert (content_hash, len(script.actions)) == (card["content_hash"], card["transitions"])
    agent, origin = load_policy(name), header.provenance
    assert agent.protocol == header.protocol
    assert agent.weights_sha256 == origin.get("weights_sha256", origin["initial_weights_sha256"])
    if "replay" not in name:
        assert ("expert" in name) == (normalized_score(card["game"], card["agent_score"]) >= 0.75)

    shortest = min((chain[0] for chain in script.chains()), key=script.lengths.__getitem__)
    [(_, episode)] = replay(script.only([shortest]))
    assert episode.terminal
    assert log.agrees_with(shortest, episode)


@pytest.mark.parametrize("name", [name for name in LOGS if "-500k" in name])
def test_a_500k_entry_is_chains_of_the_whole_run(name):
    part, whole = (
        read_action_log(cards.CATALOGUE / LOGS[each]["file"])
        for each in (name, name.replace("-500k", ""))
    )
    kept = np.flatnonzero(np.isin(whole.script.emulator_seeds, part.script.emulator_seeds))
    np.testing.assert_array_equal(part.script.actions, whole.script.only(kept).actions)
    np.testing.assert_array_equal(part.digests, whole.digests[kept])
    assert len(part.script.actions) == pytest.approx(500_000, rel=0.05)


def test_a_catalogue_name_never_hides_a_users_dataset_or_policy(
    breakout, trained, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert load_policy("pong-quickstart").protocol.game == "pong"
    shutil.copytree(trained.folder, "pong-quickstart")
    assert load_policy("pong-quickstart").weights_sha256 == trained.policy.weights_sha256
    trained.policy.save(tmp_path / "qbert-replay.agent.pt")
    assert load_policy("qbert-replay").weights_sha256 == trained.policy.weights_sha256
    assert load_dataset("pong-quickstart").name == "pong-quickstart-v0"

    shutil.copy(breakout.path, "pong-replay")
    minari = tmp_path / "minari" / "pong-expert-v0" / "data"
    minari.mkdir(parents=True)
    (minari / "metadata.json").touch()
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    for name in ("pong-replay", "pong-expert-v0"):
        with pytest.raises(UserError, match="both a catalogue name and your"):
            load_dataset(name)
    assert load_dataset("./pong-replay").content_hash == breakout.content_hash


def test_a_mistyped_name_gets_a_name_and_a_missing_path_does_not(tmp_path):
    with pytest.raises(UserError, match="did you mean 'qbert-final'"):
        load_dataset("qbert-finl")
    with pytest.raises(UserError, match="collect or convert it first"):
        load_dataset(tmp_path / "pong.h5")


def test_a_catalogue_agent_logs_new_data(tmp_path):
    options = {"policy": "pong-quickstart", "steps": 40, "emulators": 1, "epsilon": 0}
    batch = next(collect_file(tmp_path / "a.h5", **options).batches(40))
    chosen = load_policy("pong-quickstart")(batch.observations.numpy())
    np.testing.assert_array_equal(chosen, batch.actions)
