"""The PyTorch module as a module: its scores are in the contract test."""

import pickle

import numpy as np
import pytest

import gmmnet
from samples import random_mixture

torch = pytest.importorskip("torch")

MIXTURE = random_mixture(0, columns=2, components=5)
ROWS, LABELS = (torch.tensor(array) for array in MIXTURE.sample(200, random_state=0))


def module_of(kind="exact"):
    return gmmnet.to_torch(gmmnet.compile(MIXTURE, kind, delta=0.2, dtype="float64"))


def test_the_gradient_in_the_rows_is_the_true_one():
    assert torch.autograd.gradcheck(module_of(), ROWS[:3].clone().requires_grad_())


@pytest.mark.parametrize("kind", ["exact", "sigmoid", "softplus", "tanh", "relu", "deep-relu"])
def test_gradients_reach_every_weight_and_lower_the_loss(kind):
    module = module_of(kind)
    rows = torch.cat([ROWS, torch.tensor([[40.0, 40.0]])])  # some networks score the last row zero

    def loss():
        return -module(rows)[torch.arange(len(ROWS)), LABELS].clamp(min=-30).mean()

    before = loss()
    before.backward()
    assert all(weights.grad.isfinite().all() and weights.grad.any() for weights in module.parameters())
    torch.nn.utils.clip_grad_norm_(module.parameters(), 1e-9)
    with torch.no_grad():
        for weights in module.parameters():
            weights -= weights.grad
    assert loss() < before


def test_it_follows_a_device_and_a_precision():
    assert module_of().to("meta")(ROWS.to("meta")).device.type == "meta"
    single = module_of().float()(ROWS.float())
    assert single.dtype == torch.float32
    np.testing.assert_allclose(single.detach(), module_of()(ROWS).detach(), atol=1e-4)


def test_it_survives_pickling():
    module = module_of("sigmoid")
    assert torch.equal(pickle.loads(pickle.dumps(module))(ROWS), module(ROWS))


@pytest.mark.parametrize("kind", ["exact", "deep-relu"])
def test_torch_export_keeps_the_batch_free(kind):
    module = module_of(kind)
    program = torch.export.export(module, (ROWS[:4],), dynamic_shapes=({0: torch.export.Dim("rows")},))
    assert torch.equal(program.module()(ROWS), module(ROWS))


def test_rows_of_another_width_are_refused():
    with pytest.raises(gmmnet.RefusalError, match=r"\(rows, 2\)"):
        module_of()(ROWS[:, :1])
