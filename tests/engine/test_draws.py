import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpcml.engine.draws import Draws, _mix


def test_the_mixer_is_splitmix64():
    first_state = torch.tensor([0x9E3779B97F4A7C15 - 2**64])
    assert _mix(first_state).item() % 2**64 == 0xE220A8397B1DCDAF


@given(st.lists(st.integers(0, 2**40), min_size=1, max_size=8), st.integers(1, 9))
def test_an_example_draws_the_same_in_any_batch(examples, size):
    together = Draws.of(torch.tensor(examples), 3).uniform("noise", size)
    alone = [Draws.of(torch.tensor([example]), 3).uniform("noise", size) for example in examples]
    assert torch.equal(together, torch.cat(alone))


def test_draws_follow_their_distributions():
    draws = Draws.of(torch.arange(300), 0)
    assert stats.kstest(draws.uniform("u", 333).flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(draws.normal("n", 3, 111).flatten(), "norm").pvalue > 0.01


def test_names_epochs_examples_and_elements_are_uncorrelated():
    def sample(name, epoch, first=0):
        return Draws.of(torch.arange(first, first + 20_000), 0, epoch).normal(name, 2).T

    correlation = torch.cat(
        [sample("a", 0), sample("b", 0), sample("a", 1), sample("a", 0, first=1)]
    ).corrcoef()
    assert (correlation - torch.eye(8)).abs().max() < 0.03
