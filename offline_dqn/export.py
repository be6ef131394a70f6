"""`python -m offline_dqn.export`: write a policy as ONNX."""

from offline_dqn.cli.app import run_command
from offline_dqn.files import refuse_overwrite, sole_writer
from offline_dqn.schema import Checked
from offline_dqn.settings import (
    UserPath,
)
from offline_dqn.storage.cards import PolicyPath


class ExportSettings(Checked):
    policy: PolicyPath
    algorithm: str | None
    out: UserPath
    overwrite: bool


def _export(settings: ExportSettings) -> None:
    from offline_dqn.agents.onnx_export import export_onnx
    from offline_dqn.agents.policy import load_policy

    policy = load_policy(settings.policy, algorithm=settings.algorithm)
    with sole_writer(settings.out):
        refuse_overwrite(settings.out, settings.overwrite)
        export_onnx(policy, settings.out)
    print(f"wrote {settings.out}")


if __name__ == "__main__":
    run_command("export", ExportSettings, _export)
