"""`python -m offline_dqn.report`: turn run folders into tables, figures and one HTML page."""

from typing import Annotated, Literal

from pydantic import Field

from offline_dqn.cli.app import run_command
from offline_dqn.schema import Checked
from offline_dqn.settings import (
    OneOrMore,
    Seed,
    UserPath,
)


class ReportSettings(Checked):
    runs: Annotated[list[UserPath], OneOrMore, Field(min_length=1)]
    out: UserPath
    method: str | None
    baseline: str | None
    tuning_seeds: Annotated[list[Seed], OneOrMore]
    figures: Literal["svg", "pdf"]


def report(settings: ReportSettings) -> None:
    from offline_dqn.analysis import tables
    from offline_dqn.analysis.page import write_report
    from offline_dqn.analysis.results import load_results

    results = load_results(settings.runs, settings.method, settings.baseline, settings.tuning_seeds)
    page = write_report(results, settings.out, settings.figures)
    summary = tables.readable_summary(results.summary)
    if len(summary):
        columns = [
            "dataset",
            "data's score",
            "algorithm",
            "seeds",
            "final score",
            "human-normalised",
        ]
        print(summary[columns].to_string(index=False))
    if len(results.problems):
        print(f"runs that failed, are unfinished or are missing: {len(results.problems)}")
    print(f"report: {page}")


if __name__ == "__main__":
    run_command("report", ReportSettings, report)
