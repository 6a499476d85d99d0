"""The recorded run as a program, and the dependencies that CUDA puts between its actions."""
