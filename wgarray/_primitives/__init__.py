"""The few operations that everything else is composed of, one family to a file.

A file has a `Primitive` subclass with its rules, and the functions that apply it. A few files have
only functions, which compose other primitives. The functions take and return plain `Value`s, whose
dtypes and shapes the caller has already checked.
"""
