"""What one stretch of a trace shows: overlap, idle time, source lines, and why an operation started when it did."""
