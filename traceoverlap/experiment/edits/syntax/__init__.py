"""Questions about a Python file that the edits share, and the means to change it. Nothing here runs the file."""
