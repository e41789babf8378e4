"""Seeded ways to change a file's bytes or a document's values."""

import copy
from functools import reduce
from operator import getitem

from hypothesis import settings
from hypothesis import strategies as st

from raycascade import RaycascadeError

seeded = settings(max_examples=100, deadline=None, derandomize=True, database=None)

REMOVED = object()
ODD_VALUES = [
    *(REMOVED, True, 0, 1, -1, 3, 10**12, 2**63, 10**400, 0.5, 1e308, float("nan")),
    *("", "1", "../x", "a\x00", "pusht", "bullet", "all", [], [[]], [1, "a"], {}, {"kind": []}),
]


def or_refused(read, *arguments):
    """None for a refusal. Any other exception fails the test."""
    try:
        return read(*arguments)
    except RaycascadeError:
        return None


def places(value, place=()):
    inner = enumerate(value) if isinstance(value, list) else ()
    for key, each in value.items() if isinstance(value, dict) else inner:
        yield (*place, key)
        yield from places(each, (*place, key))


def at(document, place):
    return reduce(getitem, place, document)


def replaced(document, place, value):
    parent = at(document := copy.deepcopy(document), place[:-1])
    if value is REMOVED:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return document


def changes(document):
    return st.tuples(st.sampled_from(list(places(document))), st.sampled_from(ODD_VALUES))


@st.composite
def spliced(draw, data):
    """With a stretch cut out, and perhaps something else in its place."""
    start, length = draw(st.integers(0, len(data))), draw(st.sampled_from([0, 1, 8, len(data)]))
    marks = st.sampled_from([bytes([mark]) for mark in b"\"'\n\r\0,;.[]{}=#\\ 0e-"])
    return data[:start] + draw(marks | st.binary(max_size=8)) + data[start + length :]
