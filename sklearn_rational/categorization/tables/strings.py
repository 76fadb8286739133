"""Find the distinct cells of a long column from its raw bytes.

Most columns of text hold a few short words. Comparing those as two 8-byte integers is several
times as fast as the libraries' general hashing, which takes over where there are many.
"""

from typing import Any

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import BoolArray, IntArray, int64

LEAST_CELLS = 20_000  # fewer do not repay compiling
TABLE_BITS, MOST_VALUES = 12, 512
VIEW_BYTES = 16  # an Arrow string view holds a length, and the string itself if it is short
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # Knuth's multiplicative hash
HEAD, TAIL, LENGTH, POSITION = range(4)

Found = tuple[IntArray, IntArray]  # the first row of each distinct cell, and each row's position


@inlined
def _word(words: IntArray, start: int, n_bytes: int) -> Any:
    """Up to 8 bytes from ``start`` as an integer, without reading past the buffer."""
    at = min(start, len(words) - 1)
    word = np.uint64(words[np.uint64(at)]) >> np.uint64(8 * (start - at) & 63)
    half = np.uint64(4 * (8 - min(n_bytes, 8)))  # no single shift may be by all 64 bits
    return np.int64(word << half << half)


@kernel
def _factorize(
    words: IntArray,
    offsets: IntArray,
    width: int,
    valid: BoolArray,
    table: IntArray,
    firsts: IntArray,
    positions: IntArray,
) -> int:
    """Fill ``positions`` and ``firsts``; return the number of values, or -1 if there are too many.

    ``words[k]`` is the 8 bytes from byte k. Cells have one ``width``, or if that is 0 ``offsets``.
    """
    n_values = 0
    for i in range(np.uint64(len(positions))):
        if len(valid) and not valid[i]:
            positions[i] = -1
            continue
        start, length = int64(i) * width, width
        if not width:
            start, length = offsets[i], offsets[i + np.uint64(1)] - offsets[i]
        head, tail = _word(words, start, length), _word(words, start + max(length - 8, 0), length)
        mixed, k = (head >> 7) + tail + (tail >> 32), 8
        while k < length - 8:
            mixed, k = mixed * GOLDEN + _word(words, start + k, 8), k + 8
        slot = np.uint64(mixed * GOLDEN) >> np.uint64(64 - TABLE_BITS)
        while True:
            position = table[slot, POSITION]
            if position < 0:
                if n_values == len(firsts):
                    return -1
                table[slot, HEAD], table[slot, TAIL], table[slot, LENGTH] = head, tail, length
                table[slot, POSITION], firsts[n_values], position = n_values, i, n_values
                n_values += 1
                break
            differs = (table[slot, HEAD] ^ head) | (table[slot, TAIL] ^ tail)
            differs, k = differs | (table[slot, LENGTH] ^ length), 8
            while k < length - 8 and not differs:
                other = firsts[position] * width if width else offsets[firsts[position]]
                differs, k = _word(words, start + k, 8) ^ _word(words, other + k, 8), k + 8
            if not differs:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        positions[i] = position
    return n_values


def _few_values(data: Any, n_cells: int, offsets: Any, width: int, valid: Any) -> Found | None:
    if data is None or len(data) < 8:
        return None
    words, offsets = np.ndarray(len(data) - 7, "<i8", data, strides=1), np.asarray(offsets, "i8")
    words.flags.writeable = offsets.flags.writeable = False
    table, firsts = np.full((2**TABLE_BITS, 4), -1), np.empty(MOST_VALUES, np.int64)
    positions = np.empty(n_cells, np.int32)
    n_values = _factorize(words, offsets, width, np.array(valid, bool), table, firsts, positions)
    return None if n_values < 0 else (firsts[:n_values], positions)


def few_in_array(cells: np.ndarray) -> Found | None:
    """For objects, by their addresses, or for strings of one width. Equal cells may stay apart."""
    if len(cells) < LEAST_CELLS or cells.dtype.kind not in "OUS":
        return None
    return _few_values(cells.tobytes(), len(cells), [], cells.itemsize, [])


def few_in_arrow(cells: Any) -> Found | None:
    """For an Arrow array of strings in any layout. Equal cells may stay apart."""
    if len(cells) < LEAST_CELLS:
        return None
    (_, index, *data), kind = cells.buffers(), str(cells.type)
    valid = cells.is_valid() if cells.null_count else []
    if kind == "string_view":  # views of longer strings differ, and soon are too many
        return _few_values(index[VIEW_BYTES * cells.offset :], len(cells), [], VIEW_BYTES, valid)
    offsets = np.frombuffer(index, "i8" if "large" in kind else "i4", cells.offset + len(cells) + 1)
    return _few_values(data[0], len(cells), offsets[cells.offset :], 0, valid)
