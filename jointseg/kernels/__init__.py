"""What CPU kernels share: how they are compiled, how they use several cores, and their SIMD vectors."""

import numpy as np

from jointseg.kernels.compiling import inlined, kernel
from jointseg.kernels.threads import serial_torch, spread, thread_count

__all__ = ["inlined", "kernel", "serial_torch", "spread", "thread_count"]

# glibc keeps freed memory up to twice the largest block it has seen freed, to a limit of 32 MiB. Without this one
# it hands a frame's scratch arrays back to the system and the next frame pays milliseconds in page faults.
np.empty(31 << 20, np.uint8)
