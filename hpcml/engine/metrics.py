"""Measures of a regression."""

from torch import Tensor


def regression_metrics(prediction: Tensor, truth: Tensor) -> dict[str, float]:
    """R², root-mean-square error and mean absolute error, pooled over every element."""
    truth = truth.double()
    residual = prediction.reshape(truth.shape) - truth
    mse = residual.square().mean()
    return {
        "r2": float(1 - mse / truth.var(correction=0)),
        "rmse": float(mse.sqrt()),
        "mae": float(residual.abs().mean()),
    }
