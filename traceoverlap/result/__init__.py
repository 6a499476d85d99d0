"""The frozen types that every report reads."""
