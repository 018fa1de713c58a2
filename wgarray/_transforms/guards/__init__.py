"""The guard of a jitted function: what it read from its surroundings, and whether that has changed.

While the function is traced, `reading` follows its code line by line, `surroundings` finds the
outside objects that the code reaches, and `facts` records what they held. `guard` checks those
facts at each later call.
"""
