"""Products of emulated float64 by exact integer slices: the modular form of the Ozaki scheme.

An emulated multiply-add takes hundreds of instructions, so this replaces it by twenty of float32:

1. `split` scales each line by a power of two, and truncates its elements to integers of over 90
   bits. It stores their residues for each of the `moduli`, with a plane for each modulus.
2. `multiply` multiplies the planes in float32, in which all the sums are exact integers.
3. `combine` recovers the exact product of the integers by the Chinese remainder theorem, and rounds
   it once. It marks each element to which it cannot prove that the truncation was harmless.
4. `recompute` sums the marked elements by emulated arithmetic.

`steps` cuts a product into pieces whose planes take little memory. A layer is one share of the
inner axis, in one matrix of the batch.
"""
