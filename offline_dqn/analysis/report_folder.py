"""Putting a report's files in place: all of them or none, and over no file but a report's."""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from offline_dqn.errors import UserError
from offline_dqn.files import file_sha256, sole_writer, write_json

MANIFEST = ".report.json"
"""The hashes of the files that a report wrote. One that was edited since is the user's."""
_TEX, _PAGE = (
    rb"% Compiles alone, and can be \\input into a paper\.\r?\n",
    rb"(?s)\s*<!doctype html>.*<h1>Does .* beat ",
)
_BEFORE_MANIFESTS = {
    "report.html": _PAGE,
    "results.csv": rb"dataset,game,algo,label,seed,updates,score,normalized_score,best_check",
    "comparisons.csv": rb"scope,measure,method,baseline,verdict,",
    "summary.csv": rb"dataset,label,algo,updates,seeds,score,score_std,",
    "summary.md": rb"\| dataset \| transitions \| data's score \|",
    "summary.tex": _TEX,
    "aggregates.csv": rb"group,label,datasets,runs,missing,statistic,",
    "aggregates.md": rb"\| data \| algorithm \| datasets \| runs \||\|  \|\r?\n\|",
    "aggregates.tex": _TEX,
}
"""How each file of a report by version 0.2 begins."""
_FIGURE_BEFORE_MANIFESTS = re.compile(
    r"\d+-(aggregate|curves|sensitivity|expected_best)-.*\.(svg|pdf)"
)


def publish(files: Mapping[str, bytes], out: Path) -> None:
    """`files` are by their paths within `out`. What an earlier report had beyond them goes."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; out should name a folder")
    scratch = out / ".report.tmp" if out.exists() else out.with_name(f".{out.name}.report.tmp")
    with sole_writer(scratch):
        earlier = _earlier_files(out)
        for name in [*files, *{name.rpartition("/")[0] for name in files} - {""}]:
            path = out / name
            if path.exists() and (name not in earlier if name in files else not path.is_dir()):
                raise UserError(f"{path} is not as a report wrote it; move it, or change out")
        hashes = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            for name, content in files.items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(content)
            write_json(scratch / MANIFEST, hashes)
            if not out.exists():
                scratch.rename(out)
                return
            # Only renaming is left. If that is cut short, both reports' files are known as ours.
            both = {name: earlier.get(name, []) + hashes.get(name, []) for name in earlier | hashes}
            write_json(out / MANIFEST, both)
            for name in earlier.keys() - files.keys():
                (out / name).unlink()
            for name in [*files, MANIFEST]:
                (out / name).parent.mkdir(exist_ok=True)
                (scratch / name).replace(out / name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _earlier_files(out: Path) -> dict[str, list[str]]:
    present = {
        path.relative_to(out).as_posix(): path
        for path in (*out.glob("*"), *out.glob("figures/*"))
        if path.is_file()
    }
    if MANIFEST in present:
        try:
            listed = dict(json.loads(present[MANIFEST].read_bytes()))
        except (TypeError, ValueError):
            raise UserError(
                f"{out / MANIFEST} is damaged; delete the report, or change out"
            ) from None
        found = {name: file_sha256(path) for name, path in present.items() if name in listed}
        return {name: [digest] for name, digest in found.items() if digest in listed[name]}
    ours = [
        name
        for name, opening in _BEFORE_MANIFESTS.items()
        if name in present and re.match(opening, present[name].read_bytes())
    ]
    if "report.html" not in ours:
        return {}
    ours += [
        name
        for name in present
        if _FIGURE_BEFORE_MANIFESTS.fullmatch(name.partition("figures/")[2])
    ]
    return {name: [file_sha256(present[name])] for name in ours}
