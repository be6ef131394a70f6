"""Making paths work as typed.

Hydra's grammar rejects spaces, accents, brackets and `=` in a bare value, and reads `2024_01` as a
number. Values of the keys below are therefore quoted before Hydra sees them.
"""

import re
from collections.abc import Iterator
from os.path import exists, expanduser

from hydra.core.override_parser.types import Quote, QuotedString

_ONE_PATH = {"out", "video", "plot"}
"""Never swept, so a comma in them is a comma."""
_PATHS = {"dataset", "policy", "start_from", "source", "runs", "scores"}
_PATHS |= {"algorithm", "algo.source", "network"}
_NAMES = {"game", "env", "method", "baseline", "algos", "datasets"}
_LISTS = {"runs", "scores", "baseline", "algos", "datasets"}
"""Outside a sweep, a,b is a list."""
_SWEEP_FUNCTION = re.compile(r"choice\(.*\)")


def is_multirun(argv: list[str]) -> bool:
    return bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(argv))


def quote_paths(argv: list[str]) -> list[str]:
    """Also puts options first, since Hydra takes overrides only in one unbroken run."""
    overrides = [word for word in argv if "=" in word and not word.startswith("-")]
    options = [word for word in argv if word not in overrides]
    return options + [_quoted(word, is_multirun(argv)) for word in overrides]


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quoted(override: str, multirun: bool) -> str:
    key, _, value = override.partition("=")
    name = key.lstrip("+")
    already_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if name not in _ONE_PATH | _PATHS | _NAMES or value == "null" or already_quoted:
        return override
    if name in _ONE_PATH or exists(expanduser(value)):
        return f"{key}={quote(value)}"
    if multirun and _SWEEP_FUNCTION.fullmatch(value):
        return override
    if multirun:
        return f"{key}={','.join(map(_path_or_list, _split(value)))}"
    if name in _LISTS and not value.startswith("["):
        value = f"[{value}]"
    return f"{key}={_path_or_list(value)}"


def _path_or_list(value: str) -> str:
    if _is_list(value):
        return "[" + ",".join(quote(item.strip(" '\"")) for item in _split(value[1:-1])) + "]"
    return quote(value)


def _is_list(value: str) -> bool:
    return value.startswith("[") and value.endswith("]") and not exists(value)


def _split(value: str) -> Iterator[str]:
    """Split at commas, but not inside a list or the name of something that exists."""
    pieces = value.split(",")
    while pieces:
        joined = (",".join(pieces[:count]) for count in range(1, len(pieces) + 1))
        item = next((j for j in joined if exists(expanduser(j)) or _is_list(j)), pieces[0])
        yield item
        pieces = pieces[item.count(",") + 1 :]
