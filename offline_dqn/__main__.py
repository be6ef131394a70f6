"""`python -m offline_dqn`: the quickstart. Offline DQN against CQL on the bundled Pong data."""

from typing import Annotated

from pydantic import Field

from offline_dqn.cli.app import run_command
from offline_dqn.cli.arguments import quote
from offline_dqn.cli.config import compose
from offline_dqn.cli.sweep import train_command
from offline_dqn.report import ReportSettings, report
from offline_dqn.settings import (
    Count,
    Machine,
    Natural,
    OneOrMore,
    Seed,
    UserPath,
)


class QuickstartSettings(Machine):
    out: UserPath
    seeds: Annotated[list[Seed], OneOrMore, Field(min_length=1)]
    updates: Count | None
    eval: dict[str, Natural]


def _quickstart(settings: QuickstartSettings) -> None:
    overrides = {
        "experiment": "quickstart",
        "algo": "dqn,cql",
        "seed": ",".join(map(str, settings.seeds)),
        "out": quote(str(settings.out / "runs")),
        "updates": settings.updates,
        "eval.episodes": settings.eval["episodes"],
        "device": settings.device,
        "threads": settings.threads,
    }
    words = [f"{key}={value}" for key, value in overrides.items() if value is not None]
    folders = train_command(["-m", *words])
    paths = {"runs": [folder.path for folder in folders], "out": settings.out / "report"}
    report(ReportSettings.check(compose("report", {}) | paths))


if __name__ == "__main__":
    run_command("quickstart", QuickstartSettings, _quickstart)
