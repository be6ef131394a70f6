"""`python -m offline_dqn.report`: turn run folders into tables, figures and one HTML page."""

from offline_dqn.cli.app import run_command
from offline_dqn.settings import ReportSettings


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
