"""The plain loop's parts in a LightningModule, under the default Trainer with nothing printed."""

import logging
import warnings
from typing import Any

import lightning
from torch import Tensor

from benchmarks.baselines.plain import Data, Training
from benchmarks.common import scratch
from hpcml.runs.recipe import Recipe
from hpcml.stores.schema import Schema

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="lightning")


class Module(lightning.LightningModule):
    def __init__(self, parts: Training) -> None:
        super().__init__()
        self.parts, self.model, self.scores = parts, parts.model, []

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.parts.loss(*batch)

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("score", self.parts.errors(*batch).mean())

    def on_train_epoch_end(self) -> None:
        self.scores.append(self.trainer.callback_metrics["score"].item())

    def configure_optimizers(self) -> Any:
        return [self.parts.optimizer], [{"scheduler": self.parts.schedule, "interval": "step"}]


def best_score(recipe: Recipe, schema: Schema, data: Data) -> float:
    parts = Training(recipe, schema, data)
    module = Module(parts)
    with scratch() as folder:
        trainer = lightning.Trainer(
            max_epochs=recipe.epochs,
            devices=1,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=folder,
        )
        trainer.fit(module, parts.training, parts.validation)
    return min(module.scores)
