"""From a diagnosis to a patch: choosing the edits that a trace supports, and keeping those that a trial bears out."""

BUDGET_S = 900.0
