"""`forward.deposit` for GPUs, compiled by Triton: one launch, and each line only as far as it reaches."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 128


def deposit(tau: Tensor, shift: Tensor, width: Tensor, window: float) -> Tensor:
    """As `forward.deposit` in float32, with each line followed to `window` widths."""
    rows, pixels = tau.shape
    unit = torch.linalg.vector_norm(tau, 1, dim=1, keepdim=True).clamp_(min=1e-18) * 2.0**-60
    counts = torch.zeros(rows, pixels, dtype=torch.int64, device=tau.device)
    fields = (field.contiguous() for field in (tau, shift, width))
    with torch.cuda.device_of(tau):
        _count[(rows * triton.cdiv(pixels, BLOCK),)](counts, *fields, unit, pixels, window, BLOCK)
    finite = (unit + shift.sum(1, keepdim=True) + width.sum(1, keepdim=True)).isfinite()
    return counts * unit.where(finite, torch.nan)


@triton.jit(do_not_specialize=["pixels"])
def _count(
    counts: tl.tensor,
    taus: tl.tensor,
    shifts: tl.tensor,
    widths: tl.tensor,
    units: tl.tensor,
    pixels: tl.tensor,
    window: tl.constexpr,
    block: tl.constexpr,
) -> None:
    blocks = tl.cdiv(pixels, block)
    row = (tl.program_id(0) // blocks).to(tl.int64)
    line = tl.program_id(0) % blocks * block + tl.arange(0, block)
    present, place = line < pixels, row * pixels + line
    shift, width = tl.load(shifts + place, present, 0.0), tl.load(widths + place, present, 1.0)
    whole = tl.floor(shift + 0.5)
    fraction, curvature = shift - whole, -1 / (width * width)
    reach = tl.where(present & (width > 0), tl.ceil(window * width), -1.0).to(tl.int32)
    farthest = tl.max(reach)

    total = tl.zeros_like(width)
    for step in range(-farthest, farthest + 1):
        total += tl.where(tl.abs(step) <= reach, _profile(step - fraction, curvature), 0.0)
    height = tl.load(taus + place, present, 0.0) / tl.load(units + row) / total

    # Triton's remainder has the sign of the dividend.
    target = ((line + whole.to(tl.int32) - farthest) % pixels + pixels) % pixels
    for step in range(-farthest, farthest + 1):
        count = (height * _profile(step - fraction, curvature)).to(tl.int64)
        tl.atomic_add(counts + row * pixels + target, count, tl.abs(step) <= reach, sem="relaxed")
        target = tl.where(target == pixels - 1, 0, target + 1)


@triton.jit
def _profile(distance: tl.tensor, curvature: tl.tensor) -> tl.tensor:
    return tl.exp(distance * distance * curvature)
