import copy
import io
import os
from pathlib import Path

import numpy as np
import pytest

import narrowblas as nb

pytestmark = pytest.mark.frameworks


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def model(torch):
    nn, shared = torch.nn, torch.nn.Linear(64, 64, bias=False)
    return nn.Sequential(nn.Linear(40, 64), nn.ReLU(), nn.Sequential(shared, nn.Tanh()), shared)


def error(result, expected):
    return ((result - expected).float().norm() / expected.float().norm()).item()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_one_call_swaps_the_layers(torch, model, dtype):
    dtype = getattr(torch, dtype)
    x = torch.randn(3, 5, 40).to(dtype).transpose(0, 1)
    expected = model.to(dtype)(x)
    assert nb.torch.quantise(model) is model
    assert not list(model.parameters()) and model[3] is model[2][0]
    result = model(x)
    assert (result.dtype, result.shape, result.is_contiguous()) == (dtype, expected.shape, True)
    assert 0 < error(result, expected) < 0.02
    assert (model[0].weight.dtype, model[0].weight.shape) == (dtype, (64, 40))
    assert error(x @ model[0].weight.T + model[0].bias, model[0](x)) < 0.02
    with pytest.raises(RuntimeError, match="cannot be changed"):
        model[0].weight.zero_()


def test_skipping_hooks_and_progress(torch, model):
    seen, reports = [], []
    model[0].register_forward_hook(lambda module, x, y: seen.append(type(module)))
    nb.torch.quantise(model, 4, skip="2", progress=lambda *report: reports.append(report))
    model(torch.zeros(40))
    assert (seen, type(model[2][0])) == ([nb.torch.Linear], torch.nn.Linear)
    assert (model[0].layer.bits, reports) == (4, [(2560, 6656), (6656, 6656)])
    with pytest.raises(ValueError, match="'lm_head', which names no module"):
        nb.torch.quantise(model, skip=["lm_head"])


def test_only_long_conversions_show_progress(model, capsys, monkeypatch):
    nb.torch.quantise(copy.deepcopy(model))
    assert not capsys.readouterr().err
    monkeypatch.setattr(nb.torch, "_QUIET_SECONDS", 0)
    nb.torch.quantise(model)
    assert [line.split()[2] for line in capsys.readouterr().err.splitlines()] == ["38%", "100%"]


def test_a_failure_leaves_the_model_as_it_was(torch, model):
    model[3].weight.data[0, 0] = float("nan")
    with pytest.raises(ValueError, match="cannot convert 3: .*NaN"):
        nb.torch.quantise(model)
    assert type(model[0]) is torch.nn.Linear


def test_saving_and_loading(torch, model):
    other, x = copy.deepcopy(model), torch.randn(2, 40)
    other[0].weight.data.zero_()
    expected = nb.torch.quantise(model)(x)
    whole, state = io.BytesIO(), io.BytesIO()
    torch.save(model, whole)
    torch.save(model.state_dict(), state)
    nb.torch.quantise(other).load_state_dict(torch.load(io.BytesIO(state.getvalue())))
    for twin in (other, torch.load(io.BytesIO(whole.getvalue()), weights_only=False)):
        assert torch.equal(twin(x), expected)


def test_gradients_pass_through(torch, model):
    x = torch.randn(4, 40, requires_grad=True)
    (expected,) = torch.autograd.grad(model(x).sum(), x)
    (result,) = torch.autograd.grad(nb.torch.quantise(model)(x).sum(), x)
    assert error(result, expected) < 0.1


def test_logits_are_rounded_only_without_outliers(torch):
    layer = nb.Linear(torch.randn(300, 72) / 8)
    module, x = nb.torch.Logits(layer), torch.randn(2, 3, 72)
    assert torch.equal(module(x), torch.from_numpy(layer(x)))
    x[..., 70] = 200
    assert torch.equal(module(x), torch.from_numpy(x @ layer.weights))


def test_a_compiled_model(torch, model):
    x = torch.randn(4, 40)
    with torch.no_grad():
        expected = nb.torch.quantise(model)(x.requires_grad_())
        assert torch.equal(torch.compile(model, backend="eager")(x), expected)


def test_pytorchs_own_transformer(torch):
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 6, 64)
    mask = torch.arange(6) >= torch.tensor([[6], [4]])
    with torch.inference_mode():
        expected = model(x, src_key_padding_mask=mask)[~mask]
        result = nb.torch.quantise(model)(x, src_key_padding_mask=mask)[~mask]
    assert 0 < error(result, expected) < 0.01


def test_tensors_are_taken_as_arrays(torch):
    module, x = torch.nn.Linear(64, 8).bfloat16(), torch.randn(3, 64).bfloat16()
    assert error(torch.from_numpy(nb.Linear(module.weight, module.bias)(x)), module(x)) < 0.02
    with pytest.raises(TypeError, match="nb.torch.quantise"):
        nb.quantise(module)


def test_it_runs_on_pytorchs_threads(torch):
    def ticks():
        tasks = (
            Path("/proc/self/task", task, "schedstat") for task in os.listdir("/proc/self/task")
        )
        return {path.parent.name: int(path.read_text().split()[0]) for path in tasks}

    before = torch.get_num_threads()
    torch.set_num_threads(7)  # more than any other test has had the library start
    try:
        x = torch.randn(512, 2048).tanh()
        module = torch.nn.Linear(2048, 2048)
        start = ticks()
        nb.torch.quantise(module)(x)
        end = ticks()
    finally:
        torch.set_num_threads(before)
    assert end.keys() == start.keys()
    assert sum(end[task] > start[task] for task in end) > 1
    assert nb.get_num_threads() == 1


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"])
def test_perplexity_stays_within_two_percent(torch, name):
    import transformers

    text = " ".join(Path(__file__).parents[2].joinpath("LICENSE").read_text().split())
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text[:6000], return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name).float()
    ids = tokens.input_ids[:, :1024]
    with torch.inference_mode():
        exact = model(ids, labels=ids).loss.exp().item()
        ours = nb.torch.quantise(model)(ids, labels=ids).loss.exp().item()
    assert not any(
        type(m).__name__ == "Conv1D" or type(m) is torch.nn.Linear for m in model.modules()
    )
    np.testing.assert_allclose(ours, exact, 0.02)
