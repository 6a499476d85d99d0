"""The run under fixes: whatif, the chunk sweep, and the replays that the timeline shows."""
