"""Pieces of any message. Quick to import."""


def printable(text: str) -> str:
    """Users' text, made unable to drive the terminal, turn around, or pass for another line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
