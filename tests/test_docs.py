import re
import subprocess
import sys

from support import ROOT

from offline_dqn.cli.config import compose
from offline_dqn.schema import flattened


def test_the_docs_tables_are_those_of_the_stored_results():
    check = """
from benchmarks.docs import PAGES, filled
for path in PAGES:
    page = path.read_text(encoding="utf-8")
    assert filled(page) == page, path
"""
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)


def test_every_key_of_collect_and_train_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    for key in flattened(compose("collect", {})) | flattened(compose("train", {})):
        if key == "given":
            continue
        section, _, name = key.rpartition(".")
        assert re.search(rf"`({key}|\.{name}|{section}\.\*)[`=]", page), key
