"""The book's models, made fast enough to write 100,000 sentences on a CPU.

Products are taken in 8 bits, and the small steps between them are compiled. A rounding error
only changes which good sentence gets written, so here it can be afforded. It needs a C++
compiler, and a processor with VNNI instructions: others overflow when they add 8-bit products.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from transformer_scratch import InputError
from transformer_scratch.attention import MultiHeadAttention
from transformer_scratch.cache import KeyValueCache
from transformer_scratch.compression import quantize
from transformer_scratch.layers import LayerNorm
from transformer_scratch.modern import RMSNorm

compiled = torch.compile(dynamic=True)
ABILITIES: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
HAS_INT8 = bool(ABILITIES.get("avx512_vnni") or ABILITIES.get("avx_vnni"))


@compiled
def _rounded(x: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    x = x.float() * spread
    steps = (x.abs().amax(1, keepdim=True) / 127).clamp(min=1e-30)
    return (x * steps.reciprocal() + 128.5).to(torch.uint8), steps.bfloat16()  # 128 stands for 0


class Int8Linear(nn.Module):
    """A linear layer that rounds its input too. `sizes` are typical of the input's columns.

    A few columns are far larger than the rest, and would leave those no steps. So half of each
    column's size is moved into the matrix first (SmoothQuant, Xiao et al., 2023).
    """

    def __init__(self, layer: nn.Linear, sizes: Tensor) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self.spread = (weight.abs().amax(0).clamp(min=1e-6) / sizes.clamp(min=1e-3)).sqrt()
        integers, scales = quantize(weight / self.spread)
        packed = torch.ops.onednn.qlinear_prepack(integers, [256, weight.size(1)])
        self.matrix = packed, scales.float(), torch.zeros(len(weight), dtype=torch.long)
        self.bias = layer.bias.bfloat16() if layer.bias is not None and layer.bias.any() else None

    def forward(self, x: Tensor) -> Tensor:
        rows, steps = _rounded(x.flatten(0, -2), self.spread)
        as_is = None, 1.0, 0, torch.bfloat16, "none", [], ""  # no bias, rounding or activation
        y = torch.ops.onednn.qlinear_pointwise(rows, 1.0, 128, *self.matrix, *as_is).mul_(steps)
        return (y if self.bias is None else y.add_(self.bias)).unflatten(0, x.shape[:-1])


@torch.no_grad()
def hasten(model: nn.Module, *sample: Tensor) -> None:
    """Change `model` for good. It first reads `sample`, to show how large its activations are."""
    if not HAS_INT8:
        raise InputError("PyTorch finds no VNNI instructions here, and 8-bit products need them.")
    model.requires_grad_(False)
    linear = {name: m for name, m in model.named_modules() if isinstance(m, nn.Linear)}
    output, sizes = linear["output"], dict[nn.Module, Tensor]()
    # GPT-2's logits lie near -100, where bfloat16 has only halves. The softmax ignores this shift.
    output.weight = nn.Parameter(output.weight - output.weight.mean(0))

    def note(layer: nn.Module, x: tuple[Tensor]) -> None:
        largest = x[0][:, 1:].abs().flatten(0, -2).amax(0)  # a first token is like no other
        sizes[layer] = largest + largest.mean()

    for layer in linear.values():
        layer.register_forward_pre_hook(note)
    model(*sample)
    for name, layer in linear.items():
        model.set_submodule(name, Int8Linear(layer, sizes[layer]))
    for module in model.bfloat16().modules():
        if isinstance(module, LayerNorm | RMSNorm):
            module.forward = compiled(module.forward)  # type: ignore[method-assign]
        elif hasattr(module, "activation"):
            module.activation = compiled(module.activation)


@compiled
def _attend(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """`attention` for one query a row, (B, 1, H, 64), over (B, S, H, 64): sums, and no matrices."""
    scores = (query.float() * keys).sum(-1).transpose(1, 2) / math.sqrt(keys.size(-1)) + bias
    return (scores.softmax(-1).transpose(1, 2)[..., None] * values).sum(1, True).to(query.dtype)


class _OneToken(nn.Module):
    """Cached attention for one token a row. Room for the keys is set aside once, not each step."""

    def __init__(self, attention: Any, room: int) -> None:
        super().__init__()
        self.attention, self.room, self.used = attention, room, 0
        self.kept: list[Tensor] = []  # keys and values, (B, room, D)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        a = self.attention
        if x is context:
            self.kept = self.kept or [x.new_empty(len(x), self.room, x.size(2)) for _ in range(2)]
            for kept, part in zip(self.kept, (a.key, a.value)):
                kept[:, self.used] = part.projection(x)[:, 0]
            self.used += 1
        elif not self.kept:
            self.kept = [a.key.projection(context), a.value.projection(context)]
            self.used = context.size(1)
        bias = torch.zeros(len(x), a.heads, 1, self.used)
        mask = a.position_bias(mask) if hasattr(a, "position_bias") else mask
        bias += mask if mask.is_floating_point() else torch.where(mask, 0.0, -math.inf)
        three = [a.query(x), *(kept[:, : self.used] for kept in self.kept)]
        three = [each.unflatten(2, (a.heads, -1)) for each in three]
        for each in three:
            torch._dynamo.mark_static(each, [2, 3])
        return a.output(_attend(*three, bias[:, :, 0]).flatten(2))

    def select(self, rows: Tensor) -> None:
        for n, old in enumerate(self.kept):
            self.kept[n] = old.new_empty(len(rows), *old.shape[1:])
            self.kept[n][:, : self.used] = old[:, : self.used].index_select(0, rows)


Step = Callable[[Any, Tensor, Tensor], Tensor]  # (model, rows, their last tokens) -> next tokens
Ends = Callable[[int, Tensor], Tensor]  # (position, tokens) -> which of them end their text


@torch.no_grad()
def write_all(
    model: nn.Module, first: Tensor, limit: int, step: Step, ends: Ends
) -> list[list[int]]:
    """Write on from each of the tokens `first`, (B,), until `ends` or for `limit` tokens."""
    cache, attentions = KeyValueCache(model), []
    for name, part in list(cache.model.named_modules()):
        if isinstance(part, MultiHeadAttention):
            attentions.append(_OneToken(part, limit))
            cache.model.set_submodule(name, attentions[-1])
    written, lengths = first[:, None].repeat(1, limit + 1), torch.full_like(first, limit)
    rows = torch.arange(len(first))
    for t in range(1, limit + 1):
        written[rows, t] = tokens = step(cache.model, rows, written[rows, t - 1 : t])
        cache.advance(1)
        lengths[rows] = lengths[rows].minimum(torch.where(ends(t, tokens), t, limit))
        going = (lengths[rows] > t).nonzero()[:, 0]
        if len(going) <= len(first) // 50:  # the last few are loops, and not worth waiting for
            lengths[rows[going]] = t
            break
        if len(going) < 0.75 * len(rows):  # dropping rows copies the cache, so it is done seldom
            rows = rows[going]
            for attention in attentions:
                attention.select(going)
    return [ids[1 : n + 1] for ids, n in zip(written.tolist(), lengths.tolist())]


@compiled
def likeliest(logits: Tensor) -> Tensor:
    return logits.float().argmax(-1)


@compiled
def _chances(logits: Tensor, allowed: Tensor, temperature: float, least: float) -> Tensor:
    logits = logits.float() + allowed
    chances = ((logits - logits.amax(-1, keepdim=True)) / temperature).exp()
    return chances.where(chances >= least, 0.0).bfloat16()


def draw(logits: Tensor, allowed: Tensor, temperature: float, least: float) -> Tensor:
    """Sample among tokens at least `least` times as likely as the best: a block, then one in it."""
    blocks = _chances(logits, allowed, temperature, least).unflatten(1, (29, -1))  # 50,257 tokens
    block = torch.multinomial(blocks.sum(-1).float(), 1)[:, 0]
    running = blocks[torch.arange(len(block)), block].float().cumsum(-1)
    inside = torch.searchsorted(running, running[:, -1:] * (1 - torch.rand(len(block), 1)))
    return block * blocks.size(2) + inside[:, 0]
