"""Reading and scrubbing the SQLite exports of Nsight Systems. No other folder knows their tables."""
