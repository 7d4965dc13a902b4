"""All of a member's state that is not a tensor."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    shortcuts: list[str]
    step: int = 0
    seconds: float = 0
    best_epoch: int = 0
    start_score: float | None = None
    """Of a warm start's weights. They are the best, those of epoch 0, until training beats them."""
    history: list[dict[str, float]] = field(default_factory=list)
    """One entry for each finished epoch."""

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def best_score(self) -> float | None:
        return self.history[self.best_epoch - 1]["score"] if self.best_epoch else self.start_score
