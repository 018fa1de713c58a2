"""The guard of a jitted function: what it read from its surroundings, and whether that has changed.

While the function is traced under a `watch`, `reading` works out the expressions on each line that
runs. `surroundings` follows their attributes and items through the objects from outside, and
`escapes` opens those that it cannot follow. Both write `facts` in a `ledger`. At each later call, a
`guard` checks the facts. Loops and `vmap` keep no trace, and use the quicker search of `reach`.
"""
