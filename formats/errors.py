"""The errors that reach a user as a message instead of a traceback."""


class InputError(Exception):
    """Bad usage or input. The message names the cause, and the file and line if there is one."""


class Inconclusive(Exception):
    """The question cannot be answered here. The message says what is missing."""
