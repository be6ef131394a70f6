"""`python -m offline_dqn.export`: write a policy as ONNX."""

from offline_dqn.cli.app import run_command
from offline_dqn.files import refuse_overwrite, sole_writer
from offline_dqn.runs.settings import ExportSettings


def export(settings: ExportSettings) -> None:
    from offline_dqn.agents.onnx_export import export_onnx
    from offline_dqn.runs.policies import find_policy, games_of

    file = find_policy(settings.policy, settings.checkpoint)
    policy = file.load(algorithm=settings.algorithm, network=settings.network)
    game = games_of(policy, settings.game, only_one_for="an ONNX graph")[0]
    with sole_writer(settings.out):
        refuse_overwrite(settings.out, settings.overwrite)
        export_onnx(policy.for_game(game), settings.out)
    print(f"wrote {settings.out} from {file.path}")


if __name__ == "__main__":
    run_command("export", ExportSettings, export)
