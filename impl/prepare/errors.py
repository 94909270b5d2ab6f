"""Why a task could not be made ready, in the terms of Nomad's task events."""

import errno
import threading

SETUP_FAILURE = "Setup Failure"
FAILED_VALIDATION = "Failed Validation"
DRIVER_FAILURE = "Driver Failure"
FAILED_ARTIFACT = "Failed Artifact Download"
HOOK_FAILED = "Task hook failed"

SHORTAGES = (errno.EAGAIN, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)
"""These come from the machine and not from the job, so another try may help."""


class PrepareError(Exception):
    def __init__(self, message: str, recoverable: bool, event_type: str) -> None:
        super().__init__(message)
        self.message = message
        self.recoverable = recoverable  # whether the restart policy may try again
        self.event_type = event_type


class StepFailed(Exception):
    """A step cannot go on. Whoever runs the step knows which event that makes."""


def stop_if(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise PrepareError("preparing the task was cancelled", True, SETUP_FAILURE)


def reason(error: Exception) -> str:
    """The cause in a few words, without Python's `[Errno N]`."""
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or repr(error)
