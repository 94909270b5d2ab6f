"""`scratch`, where a template keeps values for as long as it is being rendered."""

from typing import Any

from .values import NilList, Struct, sorted_keys


def new_scratch() -> Struct:
    kept: dict[str, Any] = {}

    def put(pairs: dict[str, Any], key: str, value: object, replaces: bool) -> str:
        if replaces or key not in pairs:
            pairs[key] = value
        return ""

    def map_at(name: str) -> dict[str, Any]:
        if not isinstance(pairs := kept.setdefault(name, {}), dict):
            raise ValueError(f'"{name}" is not a map')
        return pairs

    def map_values(name: str) -> list[Any]:
        if not isinstance(pairs := kept.get(name), dict):
            return NilList()
        return [pairs[key] for key in sorted_keys(pairs)]

    methods = {
        "Get": (kept.get, str),
        "Key": (lambda key: key in kept, str),
        "MapSet": (lambda name, key, value: put(map_at(name), key, value, True), str, str, object),
        "MapSetX": (lambda name, key, v: put(map_at(name), key, v, False), str, str, object),
        "MapValues": (map_values, str),
        "Set": (lambda key, value: put(kept, key, value, True), str, object),
        "SetX": (lambda key, value: put(kept, key, value, False), str, object),
    }
    return Struct("*template.Scratch", methods=methods)
