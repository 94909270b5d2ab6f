"""A Nomad client with `docker`, `exec` and bridge mode. Start it inside a `LabEngine`."""

from collections.abc import Sequence
from pathlib import Path

from . import cgroups, namespaces
from .engine import PAUSE_IMAGE, LabEngine
from .nomad import NomadAgent

# Its allowlist is the lab's, and the three fingerprinters that bridge mode needs. They read files.
_CONFIG = f"""
client {{
  options = {{
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage,\
bridge,cni,plugins_cni"
    "fingerprint.denylist"  = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"      = "raw_exec,exec,docker"
  }}
}}
plugin "docker" {{
  config {{
    endpoint    = "{LabEngine.endpoint}"
    infra_image = "{PAUSE_IMAGE}"
    gc {{
      image = false
      dangling_containers {{
        enabled = false
      }}
    }}
  }}
}}
"""


class ContainerClient(NomadAgent):
    def __init__(
        self, folder: Path, number: int = 0, *, server: bool = False, config: str = ""
    ) -> None:
        super().__init__(folder, number, server=server, client=True, config=_CONFIG + config)

    def _confined(self, command: Sequence[str]) -> list[str]:
        """The engine must see the mounts that it makes in a task's directory."""
        return namespaces.as_engine(self._own_cgroups(cgroups.for_an_engine), command)
