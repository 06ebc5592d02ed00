"""Load plug-in files, together with the user's modules that they import.

All that source is read once, before any of it runs. The run then uses only this snapshot: it is what gets imported,
what `--resume` and `run.json` hash, and what Dask workers receive. An import hook serves it under the original paths,
on which numba's cache and a plug-in's `__file__` depend.
"""

import ast
import hashlib
import importlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_loader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from cupcf_cli.config.declarations import PROCESS_DECLARATIONS, Declaration, find_declarations
from cupcf_cli.errors import CupcfError, PluginError
from cupcf_cli.text.formatting import format_exception


class _ModuleSnapshot(SourceFileLoader):
    """A loader that executes `content`, whatever the file or the bytecode cache now holds."""

    def __init__(self, name: str, path: Path, content: bytes) -> None:
        super().__init__(name, str(path))
        self.content = content

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.content, self.path, "exec", dont_inherit=True)


@dataclass
class PluginSnapshot:
    """A snapshot of some plug-in files. Their modules can be imported only inside `enable_imports()`.

    Attributes:
        files: The path of each plug-in as the user gave it, by module name.
        sources: The snapshots of the plug-ins and of the user's other modules, by module name.
        library_mtimes: The modification time of each installed package that they import.
    """

    files: dict[str, Path] = field(default_factory=dict)
    sources: dict[str, _ModuleSnapshot] = field(default_factory=dict)
    library_mtimes: dict[str, float] = field(default_factory=dict)
    _imported_modules: dict[str, ModuleType] = field(default_factory=dict)

    @classmethod
    def read(cls, paths: Sequence[Path]) -> PluginSnapshot:
        """Read the files at `paths`, and follow their imports."""
        plugins = cls()
        for path in {path.resolve(): path for path in paths}.values():
            if not path.is_file():
                raise PluginError(f"There is no plug-in file {path}. Check the path.")
            name = path.stem
            if not name.isidentifier() or name in plugins.files or _is_library(name):
                name = f"cupcf_plugin_{len(plugins.files)}"
            plugins.files[name] = path
            plugins._add_module(name, path.absolute(), path.absolute().parent)
        return plugins

    @property
    def digest(self) -> str:
        """A hash of all the source, without its paths."""
        contents = [self.sources[name].content for name in sorted(self.sources)]
        return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]

    def load(self) -> dict[Path, ModuleType]:
        """Import each plug-in, and return its module by its path. Call this inside `enable_imports()`."""
        known_names = sys.modules.keys() | {name.partition(".")[0] for name in self.sources}
        previous_declarations = dict(PROCESS_DECLARATIONS)
        modules = {}
        for name, path in self.files.items():
            try:
                modules[path] = importlib.import_module(name)
            except (Exception, SystemExit) as error:
                reason = format_exception(error, self.sources[name].path)
                raise CupcfError(t"The plug-in {path} failed to load: {reason}.") from error
            finally:  # A file's declarations apply only to the call that loads it.
                PROCESS_DECLARATIONS.clear()
                PROCESS_DECLARATIONS.update(previous_declarations)
        for name in sys.modules.keys() - known_names:  # importlib can import what no import statement names.
            if "." not in name and not _is_library(name):
                self._follow_import(name, Path(getattr(sys.modules[name], "__file__", None) or ".").parent)
        return modules

    def load_declarations(self) -> list[Declaration]:
        """Import each plug-in, and collect its measures, predictors, methods and metrics."""
        with self.enable_imports():
            modules = self.load()
        declarations: dict[object, Declaration] = {}
        for path, module in modules.items():
            module_declarations = [
                declaration for declaration in find_declarations(vars(module).values()) if not declaration.is_built_in
            ]
            if not module_declarations:
                raise PluginError(
                    f"The plug-in {path} declares no measure, predictor, method or metric. "
                    'Put @measure("name") above a function.'
                )
            for declaration in module_declarations:
                declarations.setdefault(declaration.function, replace(declaration, file=str(path)))
        return list(declarations.values())

    @contextmanager
    def enable_imports(self) -> Iterator[None]:
        """Make the snapshot's modules importable, and afterwards restore any modules that they shadowed."""
        if not self.files:
            yield
            return
        shadowed_modules = self._pop_modules()
        directories = [str(Path(self.sources[name].path).parent) for name in self.files]
        sys.modules.update(self._imported_modules)
        sys.meta_path.insert(0, self)
        sys.path.extend(directories)
        try:
            yield
        finally:
            for directory in directories:
                with suppress(ValueError):  # A plug-in may have rewritten sys.path.
                    sys.path.remove(directory)
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
            self._imported_modules = self._pop_modules()
            sys.modules.update(shadowed_modules)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Implement the finder protocol of `sys.meta_path`."""
        loader: Any = self.sources.get(name)  # typeshed still requires load_module, which Python 3.15 removed.
        return spec_from_loader(name, loader) if loader else None

    def extract_to(self, directory: Path) -> PluginSnapshot:
        """Write the source to `directory`, where numba's cache needs it on another machine, and return that copy."""
        sources = {}
        for name, source in self.sources.items():
            path = directory.joinpath(*name.split("."))
            path = path / "__init__.py" if source.is_package(name) else path.with_suffix(".py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.content)
            sources[name] = _ModuleSnapshot(name, path, source.content)
        return PluginSnapshot(self.files, sources)

    def __reduce__(self) -> tuple[Any, ...]:
        return PluginSnapshot, (self.files, self.sources)

    def _pop_modules(self) -> dict[str, ModuleType]:
        """Remove the modules with the snapshot's names from `sys.modules`, and return them."""
        return {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}

    def _add_module(self, name: str, path: Path, plugin_directory: Path) -> None:
        content = path.read_bytes()
        if name not in self.sources:
            self.sources[name] = _ModuleSnapshot(name, path, content)
            for imported_name in _find_imported_names(content):
                self._follow_import(imported_name, plugin_directory)
        elif self.sources[name].content != content:
            paths = f"{self.sources[name].path} and {path}"
            raise CupcfError(f"The plug-ins use two modules named '{name}': {paths}. Rename one.")

    def _follow_import(self, name: str, plugin_directory: Path) -> None:
        """Add a top-level module or a whole package to `sources`, or its time to `library_mtimes` if installed."""
        if _is_library(name):
            if (spec := PathFinder.find_spec(name)) and spec.origin:
                self.library_mtimes[name] = Path(spec.origin).stat().st_mtime
            return
        spec = PathFinder.find_spec(name, [str(plugin_directory), *sys.path])
        if spec is None:
            return
        package_directories = list(map(Path, spec.submodule_search_locations or ()))
        if not package_directories and spec.origin and spec.origin.endswith(".py"):
            self._add_module(name, Path(spec.origin), plugin_directory)
        for directory in package_directories:
            for path in sorted(directory.rglob("*.py")):
                name_parts = path.relative_to(directory.parent).with_suffix("").parts
                if all(map(str.isidentifier, name_parts)):
                    self._add_module(".".join(name_parts).removesuffix(".__init__"), path, plugin_directory)


def _find_imported_names(content: bytes) -> list[str]:
    """Return the top-level modules that the import statements in `content` name, including those in functions."""
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except SyntaxError, ValueError:  # Importing the file will report this, with its line.
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return sorted({name.partition(".")[0] for name in names})


def _is_library(name: str) -> bool:
    """Return whether the module `name` belongs to Python or to an installed package, and not to the user's code."""
    directories = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return name in (*sys.stdlib_module_names, "cupcf_cli") or PathFinder.find_spec(name, directories) is not None
