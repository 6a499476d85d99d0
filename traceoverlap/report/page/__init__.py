"""The parts of the HTML report, with its script and style sheet."""
