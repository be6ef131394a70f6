"""Imports go one way, wherever in a file they stand."""

import ast
import graphlib
import re

from support import ROOT

LAYERS = [
    {"errors", "files", "progress", "schema", "system"},
    {"envs"},
    {"settings"},
    {"storage"},
    {"formats"},
    {"data"},
    {"agents"},
    {"fast"},
    {"runs"},
    {"training"},
    {"analysis"},
    {"cli"},
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "offline_dqn").rglob("*.py")
}


def imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
            node.body.clear()
        elif isinstance(node, ast.ImportFrom):
            for name in node.names:
                inner = f"{node.module}.{name.name}"
                yield inner if inner in MODULES else node.module
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def layer(module):
    """Commands are above them all."""
    part = [*module.split("."), ""][1]
    return next((index for index, parts in enumerate(LAYERS) if part in parts), len(LAYERS))


GRAPH = {module: set(imports(module)) & MODULES.keys() for module in MODULES}


def test_no_module_imports_from_a_layer_above():
    upward = [(m, other) for m in GRAPH for other in GRAPH[m] if layer(other) > layer(m)]
    assert not upward


def test_there_are_no_import_circles():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_models_never_ask_what_device_they_are_on():
    for name in ("encoders", "layers", "heads", "networks", "losses"):
        if path := MODULES.get(f"offline_dqn.agents.{name}"):
            source = path.read_text(encoding="utf-8")
            assert not re.search(r"is_cuda|is_cpu|device\.type|numba", source), name
