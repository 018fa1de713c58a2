"""Wrapping uint64 hashes feeding a Bloom filter, a distinct counter, Morton codes and Hamming
distances.
"""

import numpy as np

SMALL = {"n": 100_000, "bits": 20}
LARGE = {"n": 15_000_000, "bits": 27}
RTOL = 1e-12


def setup(n, bits):
    rng = np.random.default_rng(26)
    return rng.integers(0, n, n, dtype=np.uint64) * np.uint64(2**40 + 12345), bits


def mix(h, salt):
    h = h + np.uint64(0xA3B195354A39B70D * (salt + 1) % 2**64)
    for shift, odd in ((31, 0xD1342543DE82EF95), (29, 0x8CB92BA72F3D8DD7)):
        h ^= h >> shift
        h *= np.uint64(odd)
    return h ^ (h >> 32)


def run(keys, bits):
    bloom = np.zeros(2**bits // 64, dtype=np.uint64)
    for salt in range(3):
        slot = mix(keys, salt) % 2**bits
        np.bitwise_or.at(bloom, slot // 64, np.uint64(1) << (slot & 63))
    slot = mix(~keys, 0) & (2**bits - 1)
    false_hits = ((bloom[slot >> 6] >> (slot & 63)) & 1).astype(bool)

    h = mix(keys, 7)
    trailing = np.bitwise_count((h & (~h + 1)) - 1)
    registers = np.zeros(1024, dtype=np.uint8)
    np.maximum.at(registers, (h >> 54).astype(np.intp), trailing + 1)
    distinct = 0.72 * 1024**2 / np.sum(2.0 ** -registers.astype(int))

    x, y = h.view(np.uint16).reshape(-1, 4)[:, :2].T.astype(np.uint32)
    morton = np.zeros_like(x)
    for bit in range(8):
        morton |= ((x >> bit) & 1) << (2 * bit) | ((y >> bit) & 1) << (2 * bit + 1)
    hamming = np.unpackbits((h[:1000] ^ h[0]).view(np.uint8)).reshape(-1, 64).sum(axis=1)
    return {
        "bloom": bloom,
        "false_hits": int(false_hits.sum()),
        "distinct": distinct,
        "morton": morton,
        "hamming": hamming,
        "xor": int(np.bitwise_xor.reduce(h)),
        "sum": int(h.sum()),
        "smallest": np.sort(h)[:64],
        "remainders": h % 1_000_000_007,
    }
