import re
import runpy

from support import ROOT


def test_the_plain_pytorch_example_trains_and_scores(breakout, capsys):
    runpy.run_path(ROOT / "examples" / "plain_pytorch.py")["main"](breakout.path, 2, 2)
    assert re.search(
        r"\d+% of unseen steps\nscores \d+\.\d over 2 episodes", capsys.readouterr().out
    )
