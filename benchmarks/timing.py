"""Clocks, and the machine's own limits."""

import os
import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import torch


def milliseconds(function: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    """The median over the inputs, after one call that is not counted."""
    times = []
    for each in [inputs[0], *inputs]:
        start = perf_counter()
        function(each)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(1000 * (perf_counter() - start))
    return median(times[1:])


def machine_limits(device: torch.device) -> tuple[float, float]:
    """Bytes copied and float32 operations done in a millisecond, at best."""
    source, matrix = torch.ones(1 << 25, device=device), torch.ones(1024, 1024, device=device)
    copying = milliseconds(torch.empty_like(source).copy_, [source] * 5)
    return 2 * source.nbytes / copying, 2 * 1024**3 / milliseconds(matrix.matmul, [matrix] * 9)


def hardware(device: torch.device) -> str:
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(": ")[1] for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    )
    gpu = f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
    return f"{os.cpu_count()} cores of {names[0] if names else platform.processor()}{gpu}, torch {torch.__version__}"
