"""Digests by which an edited text is known again (MinHash in bands, after Broder, 1997).

Each stands for four of the text's words at once, so that it is hard to guess. Two texts that have a share `s` of their
words in common have a share `s ** 4` of their bands in common.
"""

import hashlib
import heapq
import re
import zlib

import numpy as np

BANDS = 24

_WORDS_IN_BAND = 4
_MOST_WORDS = 2048
_WORD = re.compile(r"([^\W\u2e80-\uffff]+)|(?=([\u2e80-\uffff]{2}))")  # pairs, in scripts without spaces


def sketch(text: str) -> list[str]:
    """Return the bands of a text, or none if it has no words."""
    distinct = {(found[1] or found[2]).encode() for found in _WORD.finditer(text.casefold())}
    if not (words := heapq.nsmallest(_MOST_WORDS, distinct, key=zlib.crc32)):
        return []
    hashes = b"".join(hashlib.shake_128(word).digest(4 * BANDS * _WORDS_IN_BAND) for word in words)
    least = np.frombuffer(hashes, "<u4").reshape(len(words), BANDS, _WORDS_IN_BAND).min(axis=0)
    return [f"\0band {band.tobytes().hex()}" for band in least]
