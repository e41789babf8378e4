"""A record that names a user's class or function. Reading one runs nothing."""

import inspect
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from functools import partial, reduce
from pathlib import Path
from traceback import extract_tb
from typing import Any

from pydantic import Field, JsonValue

from raycascade.errors import RaycascadeError
from raycascade.records import Record, Sha256, digest, unless_set
from raycascade.specs import split_spec
from raycascade.usercode import inspection
from raycascade.usercode.importing import has_older_imports, module_of
from raycascade.usercode.objects import UserObject
from raycascade.usercode.source import (
    Source,
    find_source,
    is_installed,
    pack,
    unpacked,
)
from raycascade.usercode.trust import note_named, was_named

FORMS = "package.module:name or file.py:name"
GYMNASIUM = "raycascade.adapters:Gymnasium"

# Where this process finds what a reference names. Paths stay out of the records that are hashed.
_sources: dict[tuple[str | None, ...], Source] = {}
# With a source that came from another process: its files, unless they are too large.
_archives: dict[tuple[str | None, ...], bytes | None] = {}
_objects: dict[tuple[str | None, ...], UserObject] = {}
# What this process may run: the user has named it, or has said to trust it.
_trusted: set["Reference"] = set()


class Reference(Record):
    target: str = Field(pattern=r"^.+:[\w.<>]+$")
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    code: str | None = None
    """A folder to import from, and to send to the workers."""
    sha256: Sha256
    """Of its source when it was named; for an object, also of what it holds."""
    token: str | None = unless_set(None)
    """Tells apart objects that look alike."""

    def __hash__(self) -> int:
        return hash(digest(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Wherever a reference goes, its code goes too."""
        if self.is_object:
            return _unpickle_with_object, (dict(self), _objects[self._key])
        if not self.is_found:  # Only work that needs the code has to fail.
            return partial(Reference, **dict(self)), ()
        return _unpickle_with_source, (dict(self), self.source, pack(self.source), self._may_run)

    @classmethod
    def of(
        cls,
        given: Any,
        settings: Mapping[str, Any] | None = None,
        *,
        is_stored: bool = False,
        is_model: bool = False,
    ) -> "Reference":
        """From a SPEC, or from the class, function or object itself.

        One that `is_stored` names the file behind a class or function if it can. An object that
        `is_model` is hashed when it is loaded, and copied only if it goes to a worker.
        """
        target, inline = split_spec(given) if isinstance(given, str) else (None, {})
        arguments = inline | dict(settings or {})
        code = arguments.pop("code", None)
        nested = arguments.pop("arguments", {})
        if not isinstance(nested, dict):
            raise RaycascadeError(f"{target}: 'arguments' takes a table, not {nested!r}.")
        fields = {"arguments": arguments | nested, "code": code and str(code)}
        if target is not None:
            return cls._of_target(target, fields)
        if is_stored and _is_class_or_function(given) and _is_importable(given):
            return cls._of_target(f"{given.__module__}:{given.__qualname__}", fields)
        token = None if is_stored else secrets.token_hex(8)
        return cls._of_object(given, fields | {"token": token}, is_model=is_model)

    @classmethod
    def _of_target(cls, target: str, fields: dict[str, Any]) -> "Reference":
        where, _, name = target.rpartition(":")
        if not where or not all(map(str.isidentifier, name.split("."))):
            raise RaycascadeError(f"Expected {FORMS}, then any ,key=value; not '{target}'.")
        source = find_source(where, fields["code"], Path.cwd())
        reference = cls.parse({"target": target, "sha256": source.sha256, **fields}, target)
        _sources[reference._key] = source
        _archives.pop(reference._key, None)
        _trusted.add(reference)
        note_named(reference, reference._user_source)
        return reference

    @classmethod
    def _of_object(cls, given: Any, fields: dict[str, Any], *, is_model: bool) -> "Reference":
        name = given.__name__ if _is_class_or_function(given) else type(given).__name__
        target = f"__main__:{name}"
        held = [] if is_model else inspection.parts(given)
        hashes = [
            inspection.compiled_sha256(held),
            inspection.settings_sha256(held),
            inspection.weights_sha256(held),
        ]
        reference = cls.parse({"target": target, "sha256": digest(hashes), **fields}, target)
        _objects[reference._key] = UserObject.of(given, name)
        if not is_model:
            reference.require_portable()
        return reference

    @property
    def name(self) -> str:
        return self.target.rpartition(":")[2]

    @property
    def files(self) -> list[Path]:
        """Those that its arguments name, seen from the working folder."""
        return list(_named_files(self.arguments))

    @property
    def _key(self) -> tuple[str | None, ...]:
        return self.target, self.code, self.sha256, self.token

    @property
    def source(self) -> Source:
        if self._key not in _sources:
            where = self.target.rpartition(":")[0]
            if where == "__main__":
                raise RaycascadeError(
                    f"{self.name} was defined in a notebook or script that is not this one. "
                    f"To use it from elsewhere, keep it in a file and name it as {FORMS}."
                )
            _sources[self._key] = _search(where, self.code, self.sha256)
        if self._key in _archives:
            _sources[self._key] = unpacked(_sources[self._key], _archives[self._key])
            del _archives[self._key]
        return _sources[self._key]

    @property
    def _user_source(self) -> Source:
        """What is trusted or not. For our Gymnasium adapter, that is the module in its id."""
        in_id = re.match(r"([\w.]+)[:/]", str(self.arguments.get("id", "")))
        if self.target == GYMNASIUM and in_id:
            with suppress(RaycascadeError):  # A namespace need not be a module.
                return find_source(in_id[1], None, self.source.base)
        return self.source

    @property
    def is_found(self) -> bool:
        try:
            return bool(self.source)
        except RaycascadeError:
            return False

    @property
    def is_available(self) -> bool:
        return self.is_object or self.is_found

    @property
    def present_sha256(self) -> str:
        """Of its source as it is now, which may have been edited."""
        return self.source.sha256 if self.is_found else self.sha256

    @property
    def generation(self) -> int:
        """It rises whenever the code is to be read anew."""
        return self.source.generation if self.is_found else 0

    @property
    def has_older_imports(self) -> bool:
        return self.is_found and has_older_imports(self.source)

    @property
    def is_edited(self) -> bool:
        return self.present_sha256 != self.sha256

    @property
    def _may_run(self) -> bool:
        return self in _trusted or self._names_no_code or was_named(self, self._user_source)

    @property
    def _names_no_code(self) -> bool:
        """Our adapter, on an environment that Gymnasium already knows, with no text to act on."""
        settings = dict(self.arguments)
        # Gymnasium imports the module in `module:ID`, and our adapter the one in `namespace/ID`.
        is_plain_id = re.fullmatch(r"[\w.-]+", str(settings.pop("id", "")))
        only_numbers = all(isinstance(value, int | float) for value in settings.values())
        return self.target == GYMNASIUM and not self.code and bool(is_plain_id) and only_numbers

    def require_trusted(self) -> None:
        if self.is_object or self._may_run:
            return
        arguments = "".join(f",{key}={value}" for key, value in self.arguments.items())
        place = self._user_source.root or "the installed packages"
        raise RaycascadeError(
            f"This would run {self.target}{arguments:.200}, from {place}. A stored file names that "
            "code, and you have not. If you trust it, add --trust-code, or trust_code=True in "
            "Python."
        )

    @property
    def is_object(self) -> bool:
        return self._key in _objects

    def require_portable(self) -> None:
        """An object is copied for the workers now, if it has not been."""
        if self.is_object:
            _objects[self._key].pickled()

    def release(self) -> None:
        """Free the copy of an object, which may be as large as its weights."""
        _objects.pop(self._key, None)

    def require_unchanged(self) -> None:
        if self.is_edited:
            raise RaycascadeError(f"The code of {self.target} has changed since it was recorded.")

    def load(self) -> Any:
        if self.is_object:
            with self.in_base_folder(), user_errors(f"Unpacking {self.name}"):
                return _objects[self._key].value
        self.require_trusted()
        source = self.source
        with self.in_base_folder(), user_errors(f"Importing {self.target}"):
            module = module_of(source)
        try:
            return reduce(getattr, self.name.split("."), module)
        except AttributeError:
            raise RaycascadeError(f"There is no '{self.name}' in {self.source.entry}.") from None

    def activate(self) -> None:
        """Imports inside its functions then find its own modules, and no other code's namesakes."""
        if not self.is_object:
            module_of(self.source)

    @contextmanager
    def in_base_folder(self) -> Iterator[None]:
        """Relative paths mean what they did where it was named, and prints stay off stdout."""
        if self.is_object:
            base = _objects[self._key].base
        elif self.is_found:
            base = self.source.base
        else:
            base = Path()
        with chdir(base if base.is_dir() else "."), redirect_stdout(sys.stderr):
            yield


def trust(references: Iterable[Reference]) -> None:
    """Let this process and its workers run code that only a stored file has named."""
    _trusted.update(references)


def _named_files(value: object) -> Iterator[Path]:
    if isinstance(value, dict):
        yield from _named_files(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _named_files(inner)
    elif isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113 (never raises)
        yield Path(value)


def _is_class_or_function(value: object) -> bool:
    return inspect.isclass(value) or inspect.isfunction(value)


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    has_file = getattr(module, "__spec__", None) and value.__module__ != "__main__"
    return bool(has_file) and getattr(module, value.__qualname__, None) is value


def _search(where: str, code: str | None, sha256: str) -> Source:
    """Where the record says, or else the very same code on the import path."""
    try:
        return find_source(where, code, Path.cwd())
    except RaycascadeError as error:
        for home in map(Path, sys.path):
            for name in (where, Path(where).name):
                if (home / name).is_file():
                    source = find_source(name, code and ".", home.resolve())
                    if source.sha256 == sha256:
                        return source
        raise RaycascadeError(f"{error} If it has moved, put its folder on PYTHONPATH.") from None


def _unpickle_with_object(fields: dict[str, Any], value: UserObject) -> Reference:
    reference = Reference(**fields)
    _objects.setdefault(reference._key, value)
    return reference


def _unpickle_with_source(
    fields: dict[str, Any], source: Source, archive: bytes | None, may_run: bool
) -> Reference:
    reference = Reference(**fields)
    if may_run:
        _trusted.add(reference)
    known = _sources.get(reference._key)
    if known is None or known.generation < source.generation:
        _sources[reference._key] = source
        _archives[reference._key] = archive
    return reference


@contextmanager
def user_errors(who: str) -> Iterator[None]:
    """What a user's code raises becomes a message that says where."""
    try:
        yield
    except RaycascadeError as error:
        raise RaycascadeError(f"{who.removesuffix(',')}: {error}") from None
    except (Exception, SystemExit) as error:
        details = _user_traceback_lines(error)
        problem = f"{who} raised {type(error).__name__}: {error}".rstrip(": ")
        if isinstance(error, ModuleNotFoundError):
            details.append("Install it on every node, or add code=FOLDER if it is your own.")
        raise RaycascadeError("\n".join([problem, *details])) from error


def _user_traceback_lines(error: BaseException) -> list[str]:
    """The last three frames that lie in the user's own files."""
    own = [
        frame
        for frame in extract_tb(error.__traceback__)
        if not is_installed(Path(frame.filename)) and not frame.filename.startswith("<frozen")
    ]
    return [
        f"  at {frame.filename}, line {frame.lineno}: {frame.line}".rstrip(": ")
        for frame in own[-3:]
    ]
