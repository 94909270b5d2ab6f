"""What the agent does for `allocward var`."""

from ...formats.errors import InputError
from ...formats.nomad_variables import check_place
from ..plane import Site
from ..templates.variables import VariableStore


class VariableCommands:
    _site: Site

    async def do_var_put(
        self, namespace: str, path: str, items: dict[str, str], check_index: int | None
    ) -> object:
        return await self._variables().put(namespace, path, items, check_index)

    async def do_var_get(self, namespace: str, path: str) -> object:
        check_place(namespace, path)
        if row := self._variables().get(namespace, path):
            return row
        raise InputError(f'there is no variable "{path}" in namespace "{namespace}"')

    async def do_var_list(self, namespace: str, prefix: str) -> object:
        return self._variables().listed(namespace, prefix)

    async def do_var_purge(self, namespace: str, path: str, check_index: int | None) -> None:
        await self._variables().purge(namespace, path, check_index)

    def _variables(self) -> VariableStore:
        if self._site.host.node.is_joined:
            raise InputError(
                "this agent's tasks read variables from Nomad's servers: use `nomad var`"
            )
        return self._site.host.variables
