"""The layers as functions, one family to a file."""
