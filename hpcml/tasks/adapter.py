"""Fitting a user's network to the shapes of a store."""

import math

import torch
from torch import Tensor, nn

from hpcml.errors import InputError, one_line

Shape = tuple[int, ...]
_PROBE_ROWS = 7
"""Unlike any usual number of channels, so that a batch is not taken for one image."""


class Adapter(nn.Module):
    """Takes (N, *x_shape) and gives (N, *y_shape), whichever axes of length 1 the network wants or leaves.

    The network gets rows in the first form that it accepts: as stored, with an axis for one channel, or
    flat. Trying it also gives lazy modules their sizes.
    """

    def __init__(self, network: nn.Module, example: Tensor, y_shapes: list[Shape]) -> None:
        """`example` is one row. The network's output may fit any of `y_shapes`."""
        super().__init__()
        if not isinstance(network, nn.Module):
            raise InputError(f"model.class gave a {type(network).__name__}, not a torch.nn.Module")
        self.network = network
        stored = tuple(example.shape) or (1,)
        problems = []
        for form in dict.fromkeys([stored, (1, *stored), (math.prod(stored),)]):
            try:
                self.x_shape, self.y_shape = form, self._try(example.reshape(form), y_shapes)
                return
            except (RuntimeError, ValueError, IndexError, AssertionError) as error:
                problems.append(one_line(error))
        raise InputError(
            f"{type(network).__name__} must take x of shape {_text(stored)} and give {_text(y_shapes[0])}, "
            f"but with N = {_PROBE_ROWS}: {problems[0]}"
        )

    @torch.no_grad()
    def _try(self, row: Tensor, y_shapes: list[Shape]) -> Shape:
        modes = {module: module.training for module in self.network.modules()}
        try:
            output = self.network.eval()(row.expand(_PROBE_ROWS, *row.shape).clone())
        finally:
            for module, mode in modes.items():
                module.training = mode
        if not isinstance(output, Tensor):
            raise InputError(f"it gives a {type(output).__name__}, not one tensor")
        for shape in y_shapes:
            # Equal sizes are not enough: (N, 4, 3) for (N, 3, 4) would be scrambled.
            given, wanted = _long_axes(output.shape[1:]), _long_axes(shape)
            if output.shape[:1] == (_PROBE_ROWS,) and given in (wanted, [math.prod(shape)]):
                return shape
        raise InputError(f"it gives {tuple(output.shape)}")

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x.reshape(len(x), *self.x_shape)).reshape(len(x), *self.y_shape)


def network_facts(x_shape: Shape, output_shape: Shape) -> dict[str, object]:
    """What a network's constructor may ask for, under the names that are usual in torch."""
    inputs, outputs = math.prod(x_shape), math.prod(output_shape)
    return {
        **dict.fromkeys(("inputs", "in_features", "input_dim", "input_size"), inputs),
        **dict.fromkeys(("outputs", "out_features", "output_dim", "output_size"), outputs),
        "input_shape": x_shape,
        "output_shape": output_shape,
    }


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _text(shape: Shape) -> str:
    return f"({', '.join(['N', *map(str, shape)])})" if shape else "(N,) or (N, 1)"
