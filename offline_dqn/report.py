"""`python -m offline_dqn.report`: turn run folders into tables, figures and one HTML page."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict

from offline_dqn.cli.app import run_command
from offline_dqn.errors import UserError
from offline_dqn.files import user_path
from offline_dqn.schema import Checked
from offline_dqn.settings import Names, OneOrMore, Seed, UserPath

_Paths = Annotated[list[UserPath], OneOrMore]


class ReportSettings(Checked):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    runs: _Paths | None
    scores: _Paths | None
    out: UserPath
    method: str | None
    baseline: Names | None
    algos: Names | None
    datasets: Names | None
    where: dict[str, Any] | None
    names: dict[str, str] | Names | None
    tuning_seeds: Annotated[list[Seed], OneOrMore]
    choose_by: str | None
    figures: Literal["svg", "pdf"]
    pack: bool


def report(settings: ReportSettings) -> None:
    from offline_dqn.analysis import packs, tables
    from offline_dqn.analysis.findings import findings
    from offline_dqn.analysis.page import write_report
    from offline_dqn.analysis.results import load_results

    runs = settings.runs or []
    if settings.scores and runs == [user_path("runs")] and not runs[0].exists():
        runs = []  # the default, for one who has only outside scores
    if settings.pack and any(settings.out.resolve().is_relative_to(r.resolve()) for r in runs):
        raise UserError("later reports would read that pack as more runs; put out beside runs")
    keys = settings.model_dump(exclude={"runs", "out", "figures", "pack"})
    results = load_results(runs, **keys)
    extra = {packs.PACK: packs.packed(runs)} if settings.pack else {}
    page = write_report(results, settings.out, settings.figures, extra)
    if results.main_table.rows:
        print(tables.plain(results.main_table.grid()), end="\n\n")
    print(*(finding.text for finding in findings(results)), *results.notes, sep="\n")
    if len(results.problems):
        counts = results.problems.status.value_counts().items()
        print("runs in no table:", ", ".join(f"{count} {status}" for status, count in counts))
    print(f"report: {page}")


if __name__ == "__main__":
    run_command("report", ReportSettings, report)
