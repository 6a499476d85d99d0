"""Short numba.cuda programs, each with a planted fault and its fix. `catalogue` describes them."""
