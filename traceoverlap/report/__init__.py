"""Results as text, pictures and files. Nothing here computes a diagnosis."""
