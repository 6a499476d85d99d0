"""Where the time goes in which a GPU has nothing to do."""
