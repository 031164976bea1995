"""Imports the file or module that `--impl` or `--plugin` names, with one-line error messages."""

import hashlib
import importlib
import importlib.util
import pkgutil
import sys
import sysconfig
import traceback
from difflib import get_close_matches
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from conformance.core.errors import ConformanceError
from conformance.core.text import truncate_middle

# Frozen modules, this package, the standard library and installed packages.
LIBRARY_PATH_PREFIXES = (
    "<",
    f"{Path(__file__).parents[2]}/",
    *(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib", "platlib")),
)


def load_module(target: str) -> ModuleType:
    """Import `target`, a path or a module name; raise `ConformanceError` on any failure."""
    path = Path(target).expanduser()
    is_module_name = all(part.isidentifier() for part in target.split("."))
    try:
        if is_module_name and path.suffix != ".py" and not path.is_file():
            return _load_by_name(target)
        return _load_file(path / "__init__.py" if path.is_dir() else path)
    except ConformanceError:
        raise
    except SyntaxError as error:
        location = f" ({Path(error.filename).name}, line {error.lineno})" if error.filename else ""
        raise ConformanceError(f"{type(error).__name__}: {error.msg}{location}") from None
    except SystemExit as error:
        raise ConformanceError(f"it exits when it is imported: {format_exception(error)}") from None
    except Exception as error:
        raise ConformanceError(format_exception(error)) from None


def format_exception(error: BaseException) -> str:
    """An exception, with the last line of the user's own code that it passed through."""
    location = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not frame.f_code.co_filename.startswith(LIBRARY_PATH_PREFIXES):
            location = f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return truncate_middle(f"{type(error).__name__}: {error}", 300).removesuffix(": ") + location


class _UncachedSourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode would hide an edit of equal length made within the same second.
        return self.source_to_code(self.get_data(self.path), self.path)


def _load_file(given_path: Path) -> ModuleType:
    if not given_path.is_file():
        raise _make_missing_file_error(given_path)
    if given_path.suffix not in (".py", ""):
        raise ConformanceError(
            f"it is not a Python file; to run a program, use 'exec:./{given_path}'"
        )
    path = given_path.resolve()
    if not path.suffix and path.stat().st_mode & 0o111 and b"\0" in path.read_bytes():
        raise ConformanceError(f"it is not a Python file; to run a program, use 'exec:{path}'")
    root, names = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    # A package's own directory comes last, where its modules shadow nothing.
    sys.path[:] = [str(root), *sys.path, str(path.parent), str(Path.cwd())]
    if not names or "." in path.stem or _is_name_taken(names[0], root):
        # A file called numpy.py or random.py must not replace that module.
        names = [f"_user_module_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"]
    name = ".".join(names)
    if len(names) > 1:
        importlib.import_module(name.rpartition(".")[0])
    if name not in sys.modules:
        loader = _UncachedSourceLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _is_name_taken(name: str, root: Path) -> bool:
    """Whether the top-level module `name` was imported from somewhere other than `root`."""
    if name not in sys.modules:
        return False
    path = Path(getattr(sys.modules[name], "__file__", None) or "/").resolve()
    return path not in (root / name / "__init__.py", root / f"{name}.py", root / name)


def _load_by_name(name: str) -> ModuleType:
    if "." not in name and Path(f"{name}.py").is_file():
        return _load_file(Path(f"{name}.py"))
    sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not error.name or not f"{name}.".startswith(f"{error.name}."):
            raise
        missing = error.name
    parent = missing.rpartition(".")[0]
    directories = getattr(sys.modules[parent], "__path__", []) if parent else [str(Path.cwd())]
    known = [module.name for module in pkgutil.iter_modules(directories, parent and f"{parent}.")]
    # The part before the dot may itself be what was meant, as in `my_ops.pyy`.
    close_matches = get_close_matches(missing, known if directories else [parent], n=1)
    raise ConformanceError(
        f"there is no module {missing}"
        + (f"; did you mean {close_matches[0]}?" if close_matches else "")
    )


def _make_missing_file_error(path: Path) -> ConformanceError:
    close_matches = get_close_matches(
        path.name, [file.name for file in path.parent.glob("*.py")], n=1
    )
    hint = f"; did you mean {path.with_name(close_matches[0])}?" if close_matches else ""
    return ConformanceError(f"there is no file {path}{hint}")
