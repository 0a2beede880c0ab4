"""Help with a name that is not known."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 12
_MOST_QUOTED = 60


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message: the nearest known name, or else a list of them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name.lower()[:_MOST_QUOTED], by_lower_case, n=1):
        return f"did you mean `{by_lower_case[nearest[0]]}`?"
    names = [f"`{candidate}`" for candidate in by_lower_case.values()]
    if not names:
        return "none is declared"
    return f"choose from {', '.join(names[:_MOST_LISTED])}{', …' if len(names) > _MOST_LISTED else ''}"


def quoted(text: object) -> str:
    """The user's text, short enough for a message."""
    shown = str(text)
    return f"`{shown}`" if len(shown) <= _MOST_QUOTED else f"`{shown[:_MOST_QUOTED]}…`"
