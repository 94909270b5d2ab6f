"""How a call to the engine fails."""


class EngineError(OSError):
    pass


class EngineRefusal(EngineError):
    """The engine said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status  # of HTTP; 0 for an error in the course of a pull


class NotInEngine(EngineRefusal):
    """It has no such container or image."""


class NoEngineAnswer(EngineError):
    """Unless the request was never sent, nobody knows whether it was done."""

    def __init__(self, message: str, *, was_sent: bool = True) -> None:
        super().__init__(message)
        self.was_sent = was_sent
