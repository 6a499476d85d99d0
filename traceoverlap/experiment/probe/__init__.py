"""The part of an experiment that runs inside the user's program.

This folder is copied to a scratch folder under another name, and a ``sitecustomize`` module starts it there. The
program's Python need not be ours, so these modules import only the standard library and each other, by relative
imports, and run on Python 3.10. They never initialise CUDA.
"""
