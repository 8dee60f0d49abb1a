"""A bit per byte of a block, in 64-bit words, so that one operation covers 64 bytes."""

from __future__ import annotations

import numpy as np

from dcc.model.arrays import Ints, Mask


def packed(mask: Mask) -> Ints:
    words = np.zeros(len(mask) // 64 + 1, "<u8")
    bits = np.packbits(mask, bitorder="little")
    words.view(np.uint8)[: len(bits)] = bits
    return words


def unpacked(words: Ints, size: int) -> Mask:
    return np.unpackbits(words.view(np.uint8), count=size, bitorder="little").view(bool)


def odd_so_far(marks: Ints) -> Ints:
    """For each bit, whether an odd number of marks stand at it or before."""
    parity = marks.copy()
    for distance in (1, 2, 4, 8, 16, 32):
        parity ^= parity << distance
    parity[1:] ^= -np.bitwise_xor.accumulate(parity >> 63)[:-1]
    return parity


def counts_up_to(marks: Ints, positions: Ints) -> Ints:
    """How many marks stand at each of these positions or before."""
    totals, word = np.cumsum(np.bitwise_count(marks), dtype=np.int64), positions >> 6
    later = marks.take(word) >> (positions & 63).astype(np.uint64) >> 1
    counts: Ints = totals.take(word) - np.bitwise_count(later)
    return counts
