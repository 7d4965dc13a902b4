"""A small convolutional network, in plain torch. It knows nothing of hpcml."""

from torch import nn


class Net(nn.Module):
    def __init__(self, channels=16):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(1, channels, kernel_size=9, stride=2),
            nn.ReLU(),
            nn.Conv1d(channels, channels, kernel_size=9, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.head = nn.Linear(10 * channels, 1)

    def forward(self, x):
        return self.head(self.features(x))
