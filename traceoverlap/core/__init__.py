"""What every layer uses: the trace and its tables, intervals, units, errors, compiled loops and safe output."""
