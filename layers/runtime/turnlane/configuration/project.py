"""A `turnlane.yaml` together with what it refers to: secrets, and the Python code beside it."""

import importlib
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from turnlane.configuration.document import Document
from turnlane.configuration.redaction import redact
from turnlane.configuration.secrets import Secrets, credentials, role_credentials
from turnlane.domain.errors import ConfigError
from turnlane.domain.spelling import suggestion

Roots = tuple[Path, ...]


class Project:
    """`variables` maps each `${NAME}` in the file to whether every use of it has a default."""

    def __init__(self, document: Document, secrets: Secrets) -> None:
        self.config = document.config()
        self.path = document.path
        self.directory = document.path.resolve().parent
        self._roots = tuple(dict.fromkeys([*(document.app.roots if document.app else ()), self.directory]))
        self.variables = document.variables
        self.error = document.error
        self.reveal = secrets.reveal
        self.reveal_header = secrets.reveal_header
        self._secrets = secrets
        # Finding them takes a pass over every tool, so they are kept until a secret is read or the role's change.
        self._credentials = lru_cache(maxsize=1)(lambda revealed, role: credentials(self.config, revealed))
        self._loaded: dict[str, object] = {}

    def load(self, ref: str) -> object:
        """What "module:name" refers to. The file's `env` is set before any of the project's code is imported."""
        self.set_environment()
        if ref not in self._loaded:
            self._loaded[ref] = self._import(ref)
        return self._loaded[ref]

    def set_environment(self) -> None:
        if not self._loaded:
            os.environ.update({name: self._secrets.reveal_exactly(value) for name, value in self.config.env.items()})

    def has_module_of(self, ref: str) -> bool:
        return _find(ref.partition(":")[0], self._roots) is not None

    def redact(self, text: str) -> str:
        """Somebody else's error message, without any credential, or any part or encoding of one."""
        return redact(text, self._credentials(self._secrets.revealed, role_credentials()))

    def _import(self, ref: str) -> object:
        name, _, attribute = ref.partition(":")
        try:
            module = import_from(self._roots, name)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(self._import_problem(name, error)) from error
        try:
            return reduce(getattr, attribute.split("."), module)
        except AttributeError:
            defined = [found for found in vars(module) if not found.startswith("_")]
            raise ConfigError(f"{name} has no {attribute}. {suggestion(attribute, defined)}") from None

    def _import_problem(self, name: str, error: BaseException) -> str:
        if isinstance(error, ModuleNotFoundError) and error.name:
            if f"{name}.".startswith(f"{error.name}."):
                nearby = [file.stem for file in self.directory.glob("*.py")]
                return f"there is no {name.replace('.', '/')}.py beside {self.path.name}. {suggestion(name, nearby)}"
            return f"{name} imports {error.name}, which is not installed. Add it to requirements.txt and install that."
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.directory)]
        place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
        return f"importing {name} failed{place} with {type(error).__name__}: {self.redact(str(error))}"


def load_project(path: Path, env: Mapping[str, str], client: Callable[[str], Any]) -> Project:
    """Raises one `ConfigError` that lists every problem. `client(service)` is called only to read a secret."""
    return Project(Document(Path(path), env), Secrets(client))


class _Importer:
    """Keeps one project's folders on `sys.path` at a time.

    A test process may hold several projects that each have a `tools.py`. The others' modules wait outside
    `sys.modules`, so each project gets its own, and imports them once.
    """

    def __init__(self) -> None:
        self._lock = RLock()
        self._current: Roots = ()
        self._parked: dict[Roots, dict[str, ModuleType]] = {}

    def __call__(self, roots: Roots, name: str) -> ModuleType:
        with self._lock:
            if roots != self._current:
                self._switch(roots)
            top, own = name.partition(".")[0], _find(name, roots)
            if own and own.origin and top in sys.modules and not _belongs(top, roots):
                raise ConfigError(f"{top} is also the name of a library's module. Rename yours.")
            return importlib.import_module(name)

    def _switch(self, roots: Roots) -> None:
        if previous := self._current:
            tops = {name for name in list(sys.modules) if "." not in name and _belongs(name, previous)}
            names = [name for name in list(sys.modules) if name.partition(".")[0] in tops]
            self._parked[previous] = {name: sys.modules.pop(name) for name in names}
            sys.path[:] = [entry for entry in sys.path if entry not in map(str, previous)]
        sys.modules.update(self._parked.pop(roots, {}))
        sys.path[:0] = map(str, roots)
        importlib.invalidate_caches()
        self._current = roots


def _find(module: str, roots: Roots) -> ModuleSpec | None:
    """The project's own module or package that this one is, or is in."""
    return PathFinder.find_spec(module.partition(".")[0], list(map(str, roots)))


def _belongs(name: str, roots: Roots) -> bool:
    """Whether the top-level module `name` was loaded from a root itself, not from a virtualenv inside one."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    places = {spec.origin, *(spec.submodule_search_locations or ())} if spec else set()
    return any(places & {str(root / f"{name}.py"), str(root / name)} for root in roots)


import_from = _Importer()
