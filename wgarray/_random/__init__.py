"""Random numbers: the generators, their sources of bits, and the distributions."""
