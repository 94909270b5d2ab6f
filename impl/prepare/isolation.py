"""How a task's driver changes what is prepared for it."""

from ...formats.job import TaskBlock


def is_isolated(task: TaskBlock) -> bool:
    """It has a root of its own, in which it finds /alloc, /local and /secrets."""
    return task.driver in ("exec", "docker")


def has_image(task: TaskBlock) -> bool:
    """Its user and its first variables are the image's, and not the host's."""
    return task.driver == "docker"


def host_user(task: TaskBlock) -> str:
    """Of a task without an image. Empty: the agent's."""
    return task.user or ("nobody" if task.driver == "exec" else "")
