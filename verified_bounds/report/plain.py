"""Plain text for a terminal."""

import unicodedata

# Control and format characters, surrogates and line separators could move the cursor or reorder a line.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """One line, in which each character that a terminal would obey is spelled out instead."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)
