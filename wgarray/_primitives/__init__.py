"""The few operations that everything else is composed of, one family to a file.

They take and give plain `Value`s whose dtypes and shapes the caller has already checked.
"""
