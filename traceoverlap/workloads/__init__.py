"""Short numba.cuda programs, each with a planted fault and its fix. `traceoverlap.catalogue` describes them."""
