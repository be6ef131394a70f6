"""`python -m offline_dqn.describe`: what a dataset holds."""

import yaml

from offline_dqn.cli.app import run_command
from offline_dqn.errors import UserError
from offline_dqn.formats.hints import ImportHints
from offline_dqn.settings import UserPath


class DescribeSettings(ImportHints):
    dataset: str
    plot: UserPath | None


def _describe(settings: DescribeSettings) -> None:
    from offline_dqn.data.description import describe
    from offline_dqn.data.loading import load_dataset

    if settings.plot and settings.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"plot={settings.plot} should end in .png, .svg or .pdf")
    dataset = load_dataset(settings.dataset, **settings.hints)
    description = describe(dataset)
    if settings.plot:
        from offline_dqn.analysis.dataset_plot import plot_dataset

        plot_dataset(dataset, description, settings.plot)
    print(yaml.safe_dump(description, sort_keys=False, default_flow_style=None, allow_unicode=True))


if __name__ == "__main__":
    run_command("describe", DescribeSettings, _describe)
