"""The recorded and the possible timeline as files for other tools."""
