"""Typed records, their digests, and the JSON documents that store them."""

import difflib
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from raycascade.errors import RaycascadeError
from raycascade.storage.files import Location, read_limited, write_atomically

FORMAT_VERSION = 1
MAX_JSON_BYTES = 250 * 10**6  # The manifest of a bank with the most shards takes 160 MB.

# Names become folders, so they are kept to what every file system tells apart.
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]
Seed = Annotated[int, Field(ge=0, lt=2**62)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Corruption(RaycascadeError):
    """A stored file is not what was written."""


def printable(text: str) -> str:
    """With its control characters spelt out, so that a terminal shows them and obeys none."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def unless_set(default: Any) -> Any:
    """A field that is stored only if it is not the default, so that older digests still hold."""
    return Field(default=default, exclude_if=lambda value: value == default)


def sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*parts: object) -> str:
    """SHA-256 of records and JSON values, whatever their key order."""
    return sha256(json.dumps(parts, sort_keys=True, default=to_jsonable_python).encode())


def arrays_digest(arrays: Mapping[str, Any]) -> str:
    return digest({k: (a.dtype.str, a.shape, sha256(a.tobytes())) for k, a in arrays.items()})


def derive_seed(*parts: object) -> int:
    """A 62-bit seed, which leaves room to count upwards in an int64."""
    return int(digest(*parts), 16) >> (256 - 62)


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.60} is given twice")
    return table


def _parse_json(data: bytes, source: object) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Corruption(f"{source} is not valid JSON: {error}") from None


def read_json(path: Location) -> Any:
    return _parse_json(read_limited(path, MAX_JSON_BYTES), path)


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """(dotted key, old value, new value) wherever two JSON values differ."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def strictly(cls, data: object) -> Self:
        """Strict JSON rules keep `true` and "12" from passing as numbers."""
        try:
            text = json.dumps(data, default=to_jsonable_python)
        except (TypeError, ValueError, RecursionError) as error:
            raise RaycascadeError(f"expected plain text, numbers and tables: {error}") from None
        return cls.model_validate_json(text, strict=True)

    @classmethod
    def parse(cls, data: object, source: object) -> Self:
        """Validate outside data. `source` says in the error where it came from."""
        try:
            return cls.strictly(data)
        except RaycascadeError as error:  # From a record that a validator parsed.
            raise RaycascadeError(f"{source}: {error}") from None
        except ValidationError as error:
            problems = [cls._explain(problem) for problem in error.errors()[:5]]
            raise RaycascadeError(f"{source}: " + printable("; ".join(problems))) from None

    @classmethod
    def part_of(cls, whole: "Record") -> Self:
        """This record's fields, taken from a larger one."""
        return cls(**{name: getattr(whole, name) for name in cls.model_fields})

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        if problem["type"] == "extra_forbidden":
            return cls._explain_unknown_key(key, problem["loc"])
        if problem["type"] == "missing":
            return f"'{key}' is missing"
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] != "value_error":
            message = f"{message[0].lower()}{message[1:]}, not {problem['input']!r:.60}"
        return f"{key}: {message}" if key else message

    @classmethod
    def _explain_unknown_key(cls, key: str, location: tuple[Any, ...]) -> str:
        name = location[-1]
        known = list(dict.fromkeys(_keys_at(cls, location[:-1])))
        if name in known:
            return f"the key '{key}' belongs to another world or kind of model"
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"known: {', '.join(known)}"
        return f"unknown key '{key}' ({hint})"


def _keys_at(annotation: Any, location: tuple[str | int, ...]) -> list[str]:
    """The keys that a record accepts at a place inside it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not location:
            return list(annotation.model_fields)
        field = annotation.model_fields.get(str(location[0]))
        return _keys_at(field.annotation if field else annotation, location[1:])
    return [key for inner in get_args(annotation) for key in _keys_at(inner, location)]


class Document(Record):
    """A record stored as JSON, with a format version and a digest of everything else in it."""

    noun: ClassVar[str] = ""
    """What messages call it, if not by the name of its class."""

    format_version: int = FORMAT_VERSION
    digest: str = ""

    def signed(self) -> Self:
        body = self.model_dump(mode="json", exclude={"digest"})
        return self.model_copy(update={"digest": digest(body)})

    def save(self, path: Location) -> None:
        write_atomically(path, json_bytes(self.signed().model_dump(mode="json")))

    @classmethod
    def load(cls, path: Location) -> Self:
        return cls.from_bytes(read_limited(path, MAX_JSON_BYTES), path)

    @classmethod
    def from_bytes(cls, stored: bytes, path: object) -> Self:
        data = _parse_json(stored, path)
        version = data.get("format_version") if isinstance(data, dict) else None
        if not isinstance(version, int) or version < 1:
            raise RaycascadeError(f"{path} is not a raycascade {cls.noun or cls.__name__.lower()}.")
        if version > FORMAT_VERSION:
            raise RaycascadeError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade raycascade."
            )
        # Hashing the file's own keys keeps old digests valid when a record gains a field.
        body = {key: value for key, value in data.items() if key != "digest"}
        if data.get("digest") != digest(body):
            raise Corruption(f"{path} was changed: its content does not match its digest.")
        return cls.parse(data, path)
