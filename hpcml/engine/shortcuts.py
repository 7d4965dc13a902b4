"""Each shortcut proves itself against the plain float32 step before a member trusts it.

The verdicts depend on numbers and never on timings, so that they are the same in every repeat of a run.
"""

import logging

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.objective import BFLOAT16, CHANNELS_LAST, FUSED_KERNELS, KEYED_DROPOUT, Objective
from hpcml.engine.task import Batch
from hpcml.errors import one_line

_GRADIENT_TOLERANCE = {CHANNELS_LAST: 0.01, FUSED_KERNELS: 0.01, BFLOAT16: 0.25}
"""Relative to the plain gradient's length. Even bfloat16's is well below the noise between batches."""
_ROUNDING_TOLERANCE = 0.3
"""Rounding that moves each squared error by this fraction adds about 2% to their mean."""

logger = logging.getLogger(__name__)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def choose(objective: Objective, batch: Batch, draws: Draws, allow_bfloat16: bool) -> list[str]:
    """The shortcuts that give the plain gradient. The model is left as it was."""
    plain = _gradient(objective, [], batch, draws)  # If this raises, the fault is the model's.
    chosen: list[str] = []
    candidates = {
        KEYED_DROPOUT: any(module.p for module in objective.dropouts),
        CHANNELS_LAST: any(parameter.dim() == 4 for parameter in objective.parameters()),
        FUSED_KERNELS: bool(objective.fusables) and draws.keys.is_cpu,
        BFLOAT16: allow_bfloat16,
    }
    for name in filter(candidates.get, candidates):
        try:
            gradient = _gradient(objective, [*chosen, name], batch, draws)
        except torch.OutOfMemoryError:
            raise  # That depends on the neighbours, and the verdict may not.
        except Exception as error:  # Such as `view` on a channels-last tensor: the plain step remains.
            logger.info("training without %s, which failed with %s", name, one_line(error))
            continue
        if name == KEYED_DROPOUT:
            plain = gradient  # Other masks, so the reference for the rest.
        if (gradient - plain).norm() <= _GRADIENT_TOLERANCE.get(name, 0) * plain.norm():
            chosen.append(name)
    objective.use([])
    return chosen


def _gradient(objective: Objective, shortcuts: list[str], batch: Batch, draws: Draws) -> Tensor:
    objective.use(shortcuts)
    buffers = [buffer.clone() for buffer in objective.buffers()]
    parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    seed_torch(0, draws.keys.device)
    try:
        objective({name: tensor.clone() for name, tensor in batch.items()}, draws).mean().backward()
        return torch.cat([value.grad.flatten() for value in parameters if value.grad is not None])
    finally:
        objective.zero_grad()
        with torch.no_grad():
            for buffer, saved in zip(objective.buffers(), buffers, strict=True):
                buffer.copy_(saved)


def seed_torch(seed: int, device: torch.device) -> None:
    """For models that use torch's own generator. `torch.manual_seed` is too slow to call at every step."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@torch.no_grad()
def bfloat16_holds(objective: Objective, batch: Batch, device: torch.device) -> bool:
    """Whether rounding is still small beside the model's own errors, which shrink as it learns."""
    seed_torch(0, device)
    exact = objective.task.error(objective.model, dict(batch))
    seed_torch(0, device)
    with objective.autocast(device):
        rounded = objective.task.error(objective.model, dict(batch))
    return not (rounded - exact).abs().mean() > _ROUNDING_TOLERANCE * exact.abs().mean()
