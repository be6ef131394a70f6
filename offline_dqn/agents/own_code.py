"""Classes from users' own files: how they are found, and what identifies their code."""

import ast
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from offline_dqn.errors import UserError
from offline_dqn.files import PACKAGE, file_sha256, json_sha256, user_path

_LIBRARIES = tuple(
    f"{Path(folder).resolve()}{os.sep}"
    for folder in (sysconfig.get_path("stdlib"), PACKAGE, site.USER_SITE, *site.getsitepackages())
    if folder
)
_given: dict[str, type] = {}
_loaded: dict[Path, tuple[ModuleType, dict[Path, str]]] = {}
_hashes: dict[type, str] = {}
_imported_as: dict[str, tuple[ModuleSpec, str]] = {}
"""The code that each module had when it was first met. Reloading gives a module a new spec."""


def source_of(kind: type) -> str:
    """`FILE.py:Class` for a class given in Python. In this process it then means that class."""
    source = f"{_file_of(kind)}:{kind.__name__}"
    _given[source] = kind
    return source


def load_class[Base](source: str, base: type[Base], key: str, afresh: bool = True) -> type[Base]:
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
        kind = getattr(_loaded[path][0], name, None)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"{key}: {path} has no subclass of {base.__name__} named {name!r}")
    return kind


def code_hash(kind: type) -> str:
    """Of the class's file and the user's own modules that it imports, comments and layout aside."""
    if (digest := _hashes.get(kind)) is None:
        code = _own_modules(_file_of(kind))
        if edited := _edited(code):
            raise UserError(
                f"{edited[0]} was edited after it was imported; reload it, or restart Python"
            )
        digest = json_sha256(sorted(code.values()))
    return json_sha256([digest, values]) if (values := _captured(kind)) else digest


def format_1_hash(kind: type) -> str:
    """Format 1 hashed the file's bytes, which says nothing of modules that the file imports."""
    path = _file_of(kind)
    tells_all = len(_own_modules(path)) == 1 and not _captured(kind)
    return file_sha256(path) if tells_all else code_hash(kind)


def _captured(kind: type) -> list[str]:
    """The plain values of a class that a function made: each call of it makes another class."""
    found = []
    for made in (each for each in kind.__mro__ if "<locals>" in each.__qualname__):
        for name, member in vars(made).items():
            values = [] if name.startswith("__") else [member]
            if inspect.isfunction(member):
                values = [*inspect.getclosurevars(member).nonlocals.values(), member.__defaults__]
            found += [f"{name} {text}" for text in map(_plainly, values) if text]
    return found


def _plainly(value: object) -> str:
    """Empty for a value that has no text which is the same in every process."""
    if isinstance(value, list | tuple):
        return str([_plainly(each) for each in value])
    if isinstance(value, type) or inspect.isroutine(value):
        return value.__qualname__
    return repr(value) if isinstance(value, int | float | str) else ""


def _file_of(kind: type) -> Path:
    path = getattr(inspect.getmodule(kind), "__file__", None)
    if path is None or not Path(path).is_file():
        raise UserError(f"define {kind.__name__} in a .py file, whose code identifies its runs")
    return Path(path).resolve()


def _import(path: Path) -> None:
    """As Python runs a script, with its folder first on the path; relative imports work too."""
    folder = path.parent
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    code = _own_modules(path)
    _forget(lambda name, file: file not in code and _is_shadowed(name, folder))
    if path in _loaded and _loaded[path][1] == code:
        return
    if path in _loaded or _edited(code):
        _forget(lambda name, file: file in code)
    name = f"own_code_{json_sha256(str(folder))[:12]}"
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = [str(folder)]
    module = ModuleType(f"{name}.{path.stem}")
    module.__file__, module.__package__ = str(path), name
    sys.modules[module.__name__] = module
    # Cached bytecode can outlive an edit made within the second, and the hash must be of what runs.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except ImportError as error:
        raise UserError(f"{path} cannot be run: {error}") from error
    finally:
        sys.dont_write_bytecode = writes
    _loaded[path] = module, (code := _own_modules(path))  # it may have added to the path
    _edited(code)
    for kind in vars(module).values():
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            _hashes[kind] = json_sha256(sorted(code.values()))


def _imported() -> Iterator[tuple[str, ModuleSpec, Path]]:
    """The user's own modules that Python has imported."""
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if isinstance(spec, ModuleSpec) and name != "__main__" and (file := _own_file(spec.origin)):
            yield name, spec, file


def _is_shadowed(name: str, folder: Path) -> bool:
    """Another folder's `helper` must not stand in for this one's."""
    here = folder.joinpath(*name.split("."))
    files = [file for file in (here.with_suffix(".py"), here / "__init__.py") if file.is_file()]
    return bool(files) and _own_file(sys.modules[name].__file__) not in files


def _forget(is_stale: Callable[[str, Path], bool]) -> None:
    for name in [name for name, _, file in _imported() if is_stale(name, file)]:
        del sys.modules[name]
        package, _, child = name.rpartition(".")
        getattr(sys.modules.get(package), "__dict__", {}).pop(child, None)


def _edited(code: dict[Path, str]) -> list[Path]:
    """The files whose imported module is of other code. A module that is new is noted."""
    edited = []
    for name, spec, file in _imported():
        if file in code:
            if name not in _imported_as or _imported_as[name][0] is not spec:
                _imported_as[name] = spec, code[file]
            edited += [file] * (_imported_as[name][1] != code[file])
    return edited


@cache
def _own_file(origin: str | None) -> Path | None:
    """Unless it is compiled, or part of Python or of an installed library."""
    if not origin or not origin.endswith(".py") or origin.startswith(_LIBRARIES):
        return None
    path = Path(origin).resolve()
    return None if str(path).startswith(_LIBRARIES) else path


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
                waiting += filter(None, map(_own_file, _files_of(name, level, path)))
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


def _files_of(name: str, level: int, importer: Path) -> Iterator[str | None]:
    """The files that importing `name` runs: those of its packages, then its own."""
    folders = [str(importer.parents[level - 1])] if level else None
    if level and (package := importer.parents[level - 1] / "__init__.py").is_file():
        yield str(package)
    for part in name.split("."):
        if folders is None:
            spec = PathFinder.find_spec(part) or _installed(part)
        else:
            spec = PathFinder.find_spec(part, folders)
        yield spec.origin if spec else None
        if not (spec and (folders := list(spec.submodule_search_locations or []))):
            return


def _installed(name: str) -> ModuleSpec | None:
    """A package that is not on the path, as after an editable install."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    return importlib.util.find_spec(name)
