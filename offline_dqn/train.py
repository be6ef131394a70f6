"""`python -m offline_dqn.train`: learn from a fixed dataset, in one run or a sweep."""

import sys

from offline_dqn.cli.app import as_command
from offline_dqn.cli.sweep import train_command

if __name__ == "__main__":
    with as_command():
        train_command(sys.argv[1:])
