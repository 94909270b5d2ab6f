"""A store that shows each change once it is committed."""

from collections.abc import Callable, Iterable, Sequence

from ..impl.ports import Held, Store, StoreChange


class ObservedStore:
    def __init__(self, store: Store, see: Callable[[StoreChange], None]) -> None:
        self._store, self._see = store, see

    def load(self) -> Iterable[Held]:
        return self._store.load()

    def tombstone(self, alloc_id: str) -> Held | None:
        return self._store.tombstone(alloc_id)

    def commit(self, changes: Sequence[StoreChange], *, durable: bool = True) -> None:
        self._store.commit(changes, durable=durable)
        for change in changes:
            self._see(change)
