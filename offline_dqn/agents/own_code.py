"""Classes from users' own files: how they are found, and what identifies their code."""

import ast
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from offline_dqn.errors import UserError
from offline_dqn.files import PACKAGE, json_sha256, user_path

Base = TypeVar("Base")
_LIBRARIES = [
    Path(folder).resolve()
    for folder in (
        *(sysconfig.get_path("stdlib"), PACKAGE),
        *(*site.getsitepackages(), site.getusersitepackages()),
    )
]
_given: dict[str, type] = {}
_loaded: dict[Path, ModuleType] = {}
_imported_as: dict[tuple[Path, str], tuple[ModuleSpec | None, str]] = {}
"""The code that each file had when its module was first met."""


def source_of(kind: type) -> str:
    """`FILE.py:Class` for a class given in Python. In this process it then means that class."""
    source = f"{_file_of(kind)}:{kind.__name__}"
    _given[source] = kind
    return source


def load_class(source: str, base: type[Base], key: str, afresh: bool = True) -> type[Base]:
    """Run a file that the user named, never one that a data file names.

    `afresh` takes up edits. A run that has begun keeps the code that it was planned with.
    """
    file, _, name = source.rpartition(":")
    path, kind = user_path(file).resolve(), _given.get(source)
    if kind is None:
        if afresh or path not in _loaded:
            if path.suffix != ".py" or not path.is_file():
                raise UserError(f"{key}={source} should be FILE.py:Class; no such Python file")
            _import(path)
        kind = getattr(_loaded[path], name, None)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"{key}: {path} has no subclass of {base.__name__} named {name!r}")
    return kind


def code_hash(kind: type) -> str:
    """Of the class's file and the user's own modules that it imports, comments and layout aside."""
    code = _own_modules(_file_of(kind))
    for path in _edited(code):
        raise UserError(f"{path} was edited after it was imported; reload it, or restart Python")
    return json_sha256(sorted(code.values()))


def _file_of(kind: type) -> Path:
    path = getattr(inspect.getmodule(kind), "__file__", None)
    if path is None or not Path(path).is_file():
        raise UserError(f"define {kind.__name__} in a .py file, whose code identifies its runs")
    return Path(path).resolve()


def _import(path: Path) -> None:
    """As Python runs a script, with its folder first on the path; relative imports work too."""
    sys.path[:] = [str(path.parent), *(entry for entry in sys.path if entry != str(path.parent))]
    importlib.invalidate_caches()
    if path in _loaded:
        code = _own_modules(path)
        if not _edited(code):
            return
        _forget(set(code))
    # Another folder's `helper` must not stand in for this one's.
    beside = {each for each in _own_modules(path) if each.parent == path.parent}
    for each in beside:
        other = _path_of(sys.modules.get(each.stem))
        if other and other != each and _is_own(other):
            del sys.modules[each.stem]
    package = f"own_code_{json_sha256(str(path.parent))[:12]}"
    sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(path.parent)]
    spec = importlib.util.spec_from_file_location(f"{package}.{path.stem.replace('.', '_')}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    _loaded.pop(path, None)
    # Cached bytecode can outlive an edit made within the second, and the hash must be of what runs.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except ImportError as error:
        raise UserError(f"{path} cannot be run: {error}") from error
    finally:
        sys.dont_write_bytecode = writes
    _loaded[path] = module
    _edited(_own_modules(path))


def _forget(paths: set[Path]) -> None:
    for name, module in list(sys.modules.items()):
        if name != "__main__" and _path_of(module) in paths:
            del sys.modules[name]


def _edited(code: dict[Path, str]) -> list[Path]:
    """The files whose imported module is of other code. A module that is new is noted."""
    names, edited = {path.name for path in code}, []
    for module in list(sys.modules.values()):
        known = getattr(module, "__dict__", {})
        if not str(known.get("__file__")).endswith(tuple(names)) or not known.get("__spec__"):
            continue
        if (path := _path_of(module)) in code:
            first = _imported_as.setdefault(
                (path, known["__name__"]), (module.__spec__, code[path])
            )
            if first[0] is not module.__spec__:
                _imported_as[path, known["__name__"]] = module.__spec__, code[path]
            elif first[1] != code[path]:
                edited.append(path)
    return edited


def _path_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file).resolve() if isinstance(file, str) else None


def _is_own(path: Path) -> bool:
    return path.suffix == ".py" and not any(map(path.is_relative_to, _LIBRARIES))


def _own_modules(start: Path) -> dict[Path, str]:
    """The code of `start` and of every own module that it may import, found by reading alone."""
    code, waiting = {}, [start]
    while waiting:
        if (path := waiting.pop()) not in code:
            try:
                tree = ast.parse(path.read_bytes(), path)
            except SyntaxError as error:
                raise UserError(f"{path}, line {error.lineno}: {error.msg}") from None
            code[path] = ast.unparse(_WithoutDocstrings().visit(tree))
            for name, level in _imports(tree):
                waiting += filter(_is_own, _files_of(name, level, path))
    return code


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _imports(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Dotted names that may be modules, each with its number of leading dots."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from ((alias.name, 0) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from ((f"{module or ''}.{alias.name}".lstrip("."), level) for alias in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name.lstrip("."), len(name) - len(name.lstrip("."))


def _files_of(name: str, level: int, importer: Path) -> Iterator[Path]:
    """The files that importing `name` runs: those of its packages, then its own."""
    folders = [str(importer.parents[level - 1])] if level else None
    if level and (package := importer.parents[level - 1] / "__init__.py").is_file():
        yield package
    for part in name.split("."):
        if folders is None:
            spec = PathFinder.find_spec(part) or _installed(part)
        else:
            spec = PathFinder.find_spec(part, folders)
        if spec and spec.has_location:
            yield Path(str(spec.origin)).resolve()
        if not (spec and (folders := list(spec.submodule_search_locations or []))):
            return


def _installed(name: str) -> ModuleSpec | None:
    """A package that is not on the path, as after an editable install."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    return importlib.util.find_spec(name)
