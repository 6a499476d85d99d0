"""Find out why CUDA copies and kernels do not overlap, and how fast the program is once they do."""
