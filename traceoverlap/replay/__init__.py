"""The hardware as the trace shows it, the scheduler, and the fixes."""
