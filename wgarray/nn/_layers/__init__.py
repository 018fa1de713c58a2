"""The layers, with a file for each family.

A layer holds parameters and settings, and calls a function of `_functions` to compute its result.

An array that a setting may turn into None, such as a bias, is annotated `ndarray | Any`. A type
checker then knows the array's methods, but does not make users test for a None that they ruled out.
The inputs of `forward` are annotated `ndarray`, although host data works too, so that a subclass
may annotate them in the same way.
"""
