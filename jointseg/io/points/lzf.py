"""LZF decompression, for compressed PCD."""

import numpy as np

from jointseg.kernels import kernel


@kernel
def decompress(source: np.ndarray, target: np.ndarray) -> bool:
    """Fill the (M,) bytes of `target` from the (N,) of `source`. False unless they decode to exactly that size."""
    read, written = 0, 0
    while read < len(source):
        control = int(source[read])
        read += 1
        if control < 32:  # a run of literal bytes
            length = control + 1
            if read + length > len(source) or written + length > len(target):
                return False
            for step in range(length):
                target[written + step] = source[read + step]
            read += length
        else:  # a copy of earlier output, which it may overlap
            length = (control >> 5) + 2
            if length == 9 and read < len(source):
                length += int(source[read])
                read += 1
            if read == len(source):
                return False
            start = written - ((control & 31) << 8) - int(source[read]) - 1
            read += 1
            if start < 0 or written + length > len(target):
                return False
            for step in range(length):
                target[written + step] = target[start + step]
        written += length
    return written == len(target)
