"""Text from a trace, made safe to show."""

import unicodedata


def printable(text: str, longest: int = 0) -> str:
    """Spell out control and direction characters, so that text from a trace cannot steer a terminal."""
    if not text.isprintable():
        text = "".join(
            ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text
        )
    return text[: longest - 3] + "..." if longest and len(text) > longest else text
