"""Settings without which no `Job` can be built. Each fault is reported, then put out of the way."""

from typing import get_args

from ..job import Job
from ..job_parts import (
    Artifact,
    Lifecycle,
    Parameterized,
    RescheduleBlock,
    Restart,
    Service,
    VolumeMount,
)
from .findings import Findings
from .schema import Located, blocks

_CHOICES = {
    "job": ("Type", Job.model_fields["type"]),
    "restart": ("Mode", Restart.model_fields["mode"]),
    "reschedule": ("DelayFunction", RescheduleBlock.model_fields["delay_function"]),
    "parameterized": ("Payload", Parameterized.model_fields["payload"]),
    "service": ("Provider", Service.model_fields["provider"]),
    "lifecycle": ("Hook", Lifecycle.model_fields["hook"]),
    "volume_mount": ("PropagationMode", VolumeMount.model_fields["propagation_mode"]),
    "artifact": ("GetterMode", Artifact.model_fields["mode"]),
}
# With a value that stands in, so that the rest of the job can be judged.
_REQUIRED = {
    "job": ("ID", "job"),
    "lifecycle": ("Hook", "prestart"),
    "port": ("Label", "port"),
    "reserved_ports": ("Label", "port"),
}


def check_choices(job: Located, findings: Findings) -> None:
    for name, block, fields in blocks(job):
        if name in _CHOICES:
            key, model_field = _CHOICES[name]
            allowed = get_args(model_field.annotation)
            if block[key] and block[key] not in allowed:
                listed = ", ".join(f'"{word}"' for word in allowed[:-1])
                setting = next(field.name for field in fields if field.key == key)
                findings.fault(block.places[key], f'{setting} must be {listed} or "{allowed[-1]}"')
                block[key] = None
                block.unread.add(key)
        if name in _REQUIRED:
            key, stand_in = _REQUIRED[name]
            if not block.get(key) and not (name == "job" and block["Name"]):
                if key not in block.unread:
                    findings.fault(block.places.get(key, block.at), f"{key.lower()} is missing")
                block[key] = stand_in
                block.unread.add(key)
