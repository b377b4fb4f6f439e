"""Errors that the user can mend, and how their text is kept harmless."""


class UserError(Exception):
    """A fault in the user's input or settings. Its message names the cause and the place."""


class StoppedError(Exception):
    """The user stopped the program while it waited for Kafka."""


def printable(text: str, limit: int = 200) -> str:
    r"""Shorten `text` and escape whatever a terminal or a log would act on.

    >>> print(printable("cell\x1b[2J\n7"))
    cell\x1b[2J\n7
    """
    shown = text if len(text) <= limit else text[: limit - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)
