"""Named tuples that are changed in every step."""

from typing import Any, TypeVar

T = TypeVar("T", bound=type[tuple[Any, ...]])


def often_replaced(cls: T) -> T:
    """Give it a `_replace` that visits only the changed fields. The usual one visits them all."""
    position = {name: at for at, name in enumerate(vars(cls)["_fields"])}
    new = tuple.__new__

    def _replace(self: tuple[Any, ...], /, **changes: Any) -> tuple[Any, ...]:
        values = [*self]
        for name in changes:
            values[position[name]] = changes[name]
        return new(cls, values)

    setattr(cls, _replace.__name__, _replace)
    return cls
