"""Large matrix products in bfloat16, where the hardware makes that faster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

SCORES_PER_BLOCK = 1 << 20  # so that they stay in the cache between the two products


@contextmanager
def fastest_precision(device: torch.device) -> Iterator[None]:
    """`fast_products`, for networks that may have attention."""
    by_products = device.type == "cpu" and _has_fast_bfloat16(device) and not torch.cpu._is_amx_tile_supported()
    with fast_products(device), AttentionByProducts() if by_products else nullcontext():
        yield


def fast_products(device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if _has_fast_bfloat16(device) else nullcontext()


@cache
def _has_fast_bfloat16(device: torch.device) -> bool:
    """Hardware without bfloat16 instructions emulates them, several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class AttentionByProducts(TorchFunctionMode):
    """On CPUs without AMX, torch's fused attention gains nothing from bfloat16, and its matrix products gain a lot."""

    def __torch_function__(self, function: Callable, _types: Any, arguments: tuple = (), options: Any = None) -> Any:
        options = options or {}
        if function is scaled_dot_product_attention and len(arguments) == 3 and not any(map(_is_set, options.values())):
            return _attend(*arguments)
        return function(*arguments, **options)


def _is_set(option: Any) -> bool:
    return isinstance(option, Tensor) or bool(option)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention with no mask, for (..., N, C) tensors."""
    if queries.shape[-2] * keys.shape[-2] <= SCORES_PER_BLOCK:
        return scaled_dot_product_attention(queries, keys, values)
    keys = keys - keys.mean(-2, keepdim=True)  # no change to the softmax, but smaller scores lose less to rounding
    heads = zip(*(each.flatten(0, -3) for each in (queries * queries.shape[-1] ** -0.5, keys.mT, values)), strict=True)
    blocks = []
    for own_queries, own_keys, own_values in heads:
        own_keys, own_values = own_keys.contiguous(), own_values.contiguous()
        for block in own_queries.split(SCORES_PER_BLOCK // keys.shape[-2] + 1):
            blocks.append((block @ own_keys).softmax(-1) @ own_values)
    return torch.cat(blocks).view(*queries.shape[:-1], -1)
