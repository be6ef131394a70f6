"""`python -m offline_dqn.collect`: play a game and log every transition."""

from offline_dqn.cli.app import run_command
from offline_dqn.files import agent_path
from offline_dqn.training.collect_settings import CollectSettings


def _collect(settings: CollectSettings) -> None:
    from offline_dqn.training.collection import collect

    dataset = collect(settings)
    score = dataset.behaviour_score
    print(f"wrote {dataset}")
    print(f"behaviour score: {'no episode finished' if score is None else format(score, '.1f')}")
    if settings.policy == "online":
        print(f"agent: {agent_path(dataset.path)}")


if __name__ == "__main__":
    run_command("collect", CollectSettings, _collect)
