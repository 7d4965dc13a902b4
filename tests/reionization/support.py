import torch

from hpcml.engine.draws import Draws
from hpcml.engine.prediction import Committee
from hpcml.reionization.networks.convolutional import SECNN
from hpcml.reionization.noise import FLOOR_100H, NAMED_LEVELS


def batch_of(task, rows, epoch=0):
    examples = task.examples(rows, Draws.of(torch.arange(len(rows["power"])), "rows"))
    return task.batch(examples, Draws.of(torch.arange(len(examples["y"])), epoch))


def floor(noise):
    return (NAMED_LEVELS[noise] * FLOOR_100H[:, None]).repeat(10, axis=1)


def observe(task, rows):
    """Spectra as a user would hold them."""
    return batch_of(task, rows)["x"][:, : task.spectra].reshape(-1, 3, 10, 10).numpy() + floor(
        task.options.noise
    )


def calibrated(task, batch, network=SECNN):
    torch.manual_seed(0)
    model = task.build_model(network)
    task.calibrate(model, batch)
    return model.eval()


@torch.no_grad()
def answer(task, model, observed, **conditions):
    torch.manual_seed(0)
    committee = Committee({"only": model}, torch.device("cpu"), batch_size=256)
    return task.answer(committee, observed, task.conditions_type.parse(conditions))
