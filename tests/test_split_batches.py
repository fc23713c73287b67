"""Workers that share out a batch give the whole batch's gradients, and leave nothing behind."""

import gc
import threading

import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from transformer_scratch.data import Batch, pad
from transformer_scratch.modern import ModernConfig, ModernTransformer
from transformer_scratch.runs.acceleration import fused_teacher_forcing, split_backward
from transformer_scratch.train import accumulate

pytestmark = pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="needs OpenMP")


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return ModernTransformer(ModernConfig(30, 30, 8, 2, 16, 1, 1, 0.0, tied=True, rotary=True))


def batch_of(pairs):
    rows = [torch.randint(4, 30, (3 + n % 4,)).tolist() for n in range(pairs)]
    return Batch(pad(rows), pad(rows[::-1]))


@pytest.mark.parametrize("workers", [2, 3, 9])
@pytest.mark.parametrize("sizes", [[1], [7], [4, 1, 5]])
def test_any_team_gives_the_gradient_of_the_whole(workers, sizes, model):
    batches, found = list(map(batch_of, sizes)), []
    for backward in split_backward(model, fused_teacher_forcing, workers), accumulate(model):
        model.zero_grad()
        found.append([backward(batches), parameters_to_vector(p.grad for p in model.parameters())])
    assert_close(*found, rtol=1e-4, atol=1e-4)


def test_workers_share_the_threads_and_end_with_their_function(model):
    seen = {}

    def loss(model, batch):
        seen[threading.current_thread()] = torch.get_num_threads()
        return fused_teacher_forcing(model, batch)

    split_backward(model, loss, 2)([batch_of(4)])
    assert list(seen.values()) == [2, 2] and torch.get_num_threads() == 4
    gc.collect()
    for thread in seen:
        thread.join(60)
        assert not thread.is_alive()
