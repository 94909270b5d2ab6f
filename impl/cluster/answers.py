"""What the servers answer. Go leaves out empty fields, or sends nil: each default is Go's zero."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from .wire import Message


class GoStruct(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_pascal, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nil(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return {} if data is None else data


class IndexedAnswer(GoStruct):
    index: int = 0


class AllocationIndexes(IndexedAnswer):
    allocs: dict[str, int] = Field(default_factory=dict)


class AllocationCopies(IndexedAnswer):
    allocs: list[Message] = Field(default_factory=list)  # Each is read, and may fail, by itself.


class OneAllocation(IndexedAnswer):
    alloc: Message | None = None


class ListedService(GoStruct):
    id: str = Field(default="", alias="ID")
    namespace: str = ""


class ListedServices(IndexedAnswer):
    services: tuple[ListedService, ...] = ()


class DesiredTransition(GoStruct):
    no_shutdown_delay: bool = False


class DeploymentStatus(GoStruct):
    healthy: bool | None = None
    canary: bool = False


class AllocationHead(GoStruct):
    """The part of a copy that is obeyed even if the rest cannot be used."""

    id: str = Field(default="", alias="ID")
    alloc_modify_index: int = 0
    create_index: int = 0
    desired_status: str = ""
    client_status: str = ""
    desired_transition: DesiredTransition = Field(default_factory=DesiredTransition)
    deployment_id: str = Field(default="", alias="DeploymentID")
    deployment_status: DeploymentStatus = Field(default_factory=DeploymentStatus)


class AllocatedPort(GoStruct):
    label: str = ""
    value: int = 0
    to: int = 0
    host_ip: str = Field(default="", alias="HostIP")


class AllocatedNetwork(GoStruct):
    ip: str = Field(default="", alias="IP")
    reserved_ports: tuple[AllocatedPort, ...] = ()
    dynamic_ports: tuple[AllocatedPort, ...] = ()


class AllocatedCpu(GoStruct):
    cpu_shares: int = 0
    reserved_cores: tuple[int, ...] = ()


class AllocatedMemory(GoStruct):
    memory_mb: int = Field(default=0, alias="MemoryMB")
    memory_max_mb: int = Field(default=0, alias="MemoryMaxMB")


class AllocatedToTask(GoStruct):
    cpu: AllocatedCpu = Field(default_factory=AllocatedCpu)
    memory: AllocatedMemory = Field(default_factory=AllocatedMemory)
    networks: tuple[AllocatedNetwork, ...] = ()


class AllocatedToGroup(GoStruct):
    ports: tuple[AllocatedPort, ...] = ()


class AllocatedResources(GoStruct):
    tasks: dict[str, AllocatedToTask] = Field(default_factory=dict)
    shared: AllocatedToGroup = Field(default_factory=AllocatedToGroup)


class WholeAllocation(AllocationHead):
    name: str = ""
    namespace: str = ""
    job_id: str = Field(default="", alias="JobID")
    job: Message = Field(default_factory=dict)
    task_group: str = ""
    allocated_resources: AllocatedResources = Field(default_factory=AllocatedResources)
    previous_allocation: str = ""
    preempted_allocations: tuple[str, ...] = ()
    create_time: int = 0
