"""`python -m offline_dqn.collect`: play a game and log every transition."""

from offline_dqn.cli.app import run_command
from offline_dqn.files import agent_path
from offline_dqn.training.collect_settings import CollectSettings


def _is_finished(settings: CollectSettings) -> bool:
    from offline_dqn.training.collection import is_finished

    return is_finished(settings)


def _collect(settings: CollectSettings) -> None:
    from offline_dqn.training.collection import collect

    verb = "kept" if _is_finished(settings) else "wrote"
    dataset = collect(settings)
    score = dataset.behaviour_score
    print(f"{verb} {dataset}")
    unknown = "unknown, since too few episodes finished"
    print(f"behaviour score: {unknown if score is None else format(score, '.1f')}")
    if settings.policy == "online":
        print(f"agent: {agent_path(dataset.path)}")


if __name__ == "__main__":
    run_command("collect", CollectSettings, _collect, _is_finished)
