"""Which states an audit gets. Only a change to what is audited gives a study other ones."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from raycascade.records import derive_seed
from raycascade.runs.seal import Seal

Place = tuple[str, str]
"""The name of an audit, and of one of its sets of fresh states."""


def unchanged_seals[S: Seal](drafts: Sequence[S], earlier: Sequence[S]) -> dict[str, S]:
    """By audit, the earlier seal that equals its draft. No two of them share states."""
    kept: dict[str, S] = {}
    taken: set[int] = set()
    for draft in drafts:
        for seal in earlier:
            seeds = seal.fresh_seeds.values()
            is_equal = seal.audit == draft.audit and not draft.changes_from(seal)
            if is_equal and taken.isdisjoint(seeds):
                kept[draft.audit] = seal
                taken.update(seeds)
                break
    return kept


def with_first_seeds[S: Seal](
    drafts: Sequence[S], kept: Iterable[S], alike: Sequence[S], origin: str
) -> list[S]:
    """The drafts, on the states of the `alike` seals, and on new ones only once those run out.

    Each set gets states of its own, apart from those of the `kept` seals. New states follow from
    `origin`, and from how many sets come before them.
    """
    taken = {seed for seal in kept for seed in seal.fresh_seeds.values()}
    known = [
        ((seal.audit, name), seed) for seal in alike for name, seed in seal.fresh_seeds.items()
    ]
    places = [(draft.audit, name) for draft in drafts for name in draft.fresh_sets]

    def same_place(place: Place) -> Iterator[int]:
        return (seed for other, seed in known if other == place)

    def same_set(place: Place) -> Iterator[int]:
        return (seed for other, seed in known if other[1] == place[1])

    def any_known(_: Place) -> Iterator[int]:
        return (seed for _, seed in known)

    def new(_: Place) -> Iterator[int]:
        return (derive_seed(origin, number) for number in count())

    seeds: dict[Place, int] = {}
    for offered in (same_place, same_set, any_known, new):
        for place in places:
            if place in seeds:
                continue
            free = next((seed for seed in offered(place) if seed not in taken), None)
            if free is not None:
                seeds[place] = free
                taken.add(free)

    def seeded(draft: S) -> S:
        first_seeds = {name: seeds[draft.audit, name] for name in draft.fresh_sets}
        return draft.model_copy(update={"first_seeds": first_seeds})

    return [seeded(draft) for draft in drafts]
