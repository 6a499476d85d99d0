"""Text from a trace made safe to show, and ids as people type them."""

import re
import unicodedata

LONGEST_KERNEL_NAME = 160  # characters shown; cuDNN's names are nearly this long, and differ only towards their ends


def printable(text: str, longest: int = 0) -> str:
    """Spell out control and direction characters, so that text from a trace cannot steer a terminal."""
    if not text.isprintable():
        text = "".join(
            ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text
        )
    return text[: longest - 3] + "..." if longest and len(text) > longest else text


def as_id(text: str) -> str:
    """A fix, a cause or another id as it is spelt here: ``no-sync`` for ``No_Sync`` or ``no sync``."""
    return re.sub(r"[\s_\u2010-\u2014]+", "-", text.strip().lower())


def as_key(name: str) -> str:
    """Only a name's letters and digits, for telling whether an editor has changed no more than its spaces or dashes."""
    return "".join(char for char in unicodedata.normalize("NFKC", name).casefold() if char.isalnum())
