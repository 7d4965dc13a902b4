"""Networks from scaled maps (N, maps, 10, 10) to (N, outputs): x_HI, or a summary for a posterior."""

from collections.abc import Callable, Mapping

from torch import nn

from hpcml.reionization.networks.convolutional import SECNN, PlainCNN
from hpcml.reionization.networks.dense import DenseResNet
from hpcml.reionization.networks.tokens import MiniViT, MLPMixer

BY_NAME: Mapping[str, Callable[..., nn.Module]] = {
    "se-cnn": SECNN,
    "cnn": PlainCNN,
    "mlp-mixer": MLPMixer,
    "mini-vit": MiniViT,
    "dense": DenseResNet,
}
