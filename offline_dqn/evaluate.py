"""`python -m offline_dqn.evaluate`: score a saved policy, by playing or from logged data."""

from offline_dqn.cli.app import run_command
from offline_dqn.runs.settings import EvaluateSettings


def _evaluate(settings: EvaluateSettings) -> None:
    from offline_dqn.training.rescoring import evaluate

    evaluate(settings)


if __name__ == "__main__":
    run_command("evaluate", EvaluateSettings, _evaluate)
