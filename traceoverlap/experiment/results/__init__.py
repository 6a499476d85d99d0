"""Whether two programs give the same results: what they print, read back from the GPU and write."""
