"""Every way in which PyTorch turns a model into a graph."""

import io

import pytest
from torch_cases import error, inputs, logits, seeded_torch, tiny  # noqa: F401

import narrowblas as nb

pytestmark = pytest.mark.frameworks


def reloaded(module, save, load):
    stream = io.BytesIO()
    save(module, stream)
    return load(io.BytesIO(stream.getvalue()))


def by_export(torch, model, x, strict=False):
    program = torch.export.export(
        model, (x,), dynamic_shapes=[{0: torch.export.Dim("m")}], strict=strict
    )
    return reloaded(program, torch.export.save, torch.export.load).module()


WAYS = {
    "jit": lambda torch, m, x: reloaded(torch.jit.trace(m, x), torch.jit.save, torch.jit.load),
    "fx": lambda torch, m, x: torch.fx.symbolic_trace(m),
    "make_fx": lambda torch, m, x: torch.fx.experimental.proxy_tensor.make_fx(m)(x),
    "export": by_export,
    "strict export": lambda torch, m, x: by_export(torch, m, x, True),
    "compile": lambda torch, m, x: torch.compile(m, fullgraph=True, backend="aot_eager"),
    "vmap": lambda torch, m, x: torch.vmap(m),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:There is a performance drop")
def test_a_graph_follows_its_input(torch, way):
    model = nb.torch.quantise(torch.nn.Sequential(torch.nn.Linear(40, 64), torch.nn.Tanh()))
    model.append(nb.torch.Logits(nb.Linear(torch.randn(10, 64))))
    graph = WAYS[way](torch, model, torch.randn(3, 40))
    for x in (torch.randn(3, 40), torch.randn(5, 40)):
        assert torch.equal(graph(x), model(x))
    x.requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (graph, model)))


def test_a_compiled_model_follows_new_weights(torch):
    first, second = (nb.torch.quantise(torch.nn.Linear(32, 8)) for _ in range(2))
    graph, x = torch.compile(first, fullgraph=True, backend="aot_eager"), torch.randn(32)
    graph(x)
    first.load_state_dict(second.state_dict())
    assert torch.equal(graph(x), second(x))


def test_a_compiled_write_is_refused(torch):
    layer = nb.torch.quantise(torch.nn.Linear(32, 8))
    with pytest.raises(RuntimeError, match="cannot be changed"):
        torch.compile(lambda: layer.weight.mul_(0), backend="eager")()


def test_pytorchs_own_transformer_stays_quantised_when_compiled(torch):
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval()
    x = torch.randn(2, 6, 64)
    with torch.no_grad():
        expected = nb.torch.quantise(layer)(x)
        assert error(torch.compile(layer, fullgraph=True, backend="eager")(x), expected) < 1e-5


def test_the_operators_keep_pytorchs_rules(torch):
    def floats(*shape):
        return torch.randn(shape, requires_grad=True)

    ops = torch.ops.narrowblas
    packed = nb.torch.quantise(torch.nn.Linear(32, 8)).packed_weight
    both, choices = torch.cat([packed, packed]), torch.tensor([[1, 0], [1, 1], [0, 1]])
    square = [nb.torch.quantise(torch.nn.Linear(32, 32)).packed_weight] * 3
    x, biases, angles = torch.randn(2, 3, 32), [None, torch.randn(32), None], torch.randn(1, 3, 8)
    for operator, *arguments in [
        (ops.gated, x, square, biases, 32, "silu", x),
        (ops.heads, x, square, biases, [32] * 3, 8, angles, angles),
        (ops.linear, floats(2, 3, 32), packed, 8, floats(8), False, "silu", floats(2, 3, 8), None),
        (ops.experts, floats(3, 32), both, 2, 8, floats(2, 8), choices),
        (ops.rms_norm, floats(3, 8).T, floats(3), 0.1),
        (ops.rotate, floats(2, 3, 2, 8), floats(1, 3, 8), floats(1, 3, 8)),
        (ops.dequantise, packed, 8, 32, torch.bfloat16, choices),
        (
            ops.attention,
            floats(1, 4, 3, 8),
            floats(1, 2, 5, 8),
            floats(1, 2, 5, 6),
            None,
            0.5,
            True,
            0.0,
            None,
        ),
    ]:
        torch.library.opcheck(operator, arguments)


@pytest.mark.parametrize("name", ["llama", "bert", "t5", "gpt-oss"])
def test_a_whole_model_compiles_to_one_graph(torch, name, tmp_path):
    tiny(name, num_hidden_layers=1).save_pretrained(tmp_path)
    model = nb.torch.load(tmp_path)
    graph = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert torch.equal(graph(**inputs(model)).logits, logits(model))


@pytest.mark.parametrize("name", ["llama", "bert", "qwen3-moe"])
def test_a_whole_model_exports(torch, name):
    model = nb.torch.quantise(tiny(name, num_hidden_layers=1, use_cache=False))
    given = inputs(model)
    with torch.no_grad():
        program = torch.export.export(model, (), given | {"input_ids": given["input_ids"] + 1})
    found = program.module()(**given).logits
    assert torch.equal(found, logits(model))
    found.square().sum().backward()  # although it was exported without gradients
    assert program.module().get_parameter(next(model.named_parameters())[0]).grad.any()
