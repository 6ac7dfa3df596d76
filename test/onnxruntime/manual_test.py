"""Runs the manual's examples, and a published model, for real."""

import os
import re
import runpy
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from huggingface_hub import hf_hub_download
from models import check_scaled, dynamic_quantise, integer_product, load, options, taken

import narrowblas as nb
from narrowblas import _plugins

ROOT = Path(__file__).parents[2]


def example(language, folder):
    page = (ROOT / "docs/onnxruntime.md").read_text()
    (code,) = re.findall(f"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (folder / f"example.{language}").write_text(code)
    return folder / f"example.{language}"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """What the Python example defines, and the model that it saves."""
    folder = tmp_path_factory.mktemp("recipe")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return runpy.run_path(example("python", folder)), folder / "minilm-8bit.onnx"


def test_recipe_holds_on_longer_texts(recipe):
    defined, model = recipe
    session = nb.onnxruntime.session(model, options(threads=2))
    assert Counter(taken(session)) == {"MatMulNBits": 36, "Add": 36}
    texts = [" ".join(text.split()) for text in (ROOT / "LICENSE").read_text().split("\n\n")[:16]]
    original = ort.InferenceSession(defined["original"], options())
    cosines = (defined["embed"](session, texts) * defined["embed"](original, texts)).sum(1)
    assert cosines.min() > 0.999


def test_cpp_example(recipe, tmp_path):
    (runtime,) = Path(ort.__file__).with_name("capi").glob("libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    headers = Path(os.environ["ONNXRUNTIME"], "include/onnxruntime/core/session")
    program, plugin = tmp_path / "example", _plugins.path(_plugins.ONNXRUNTIME)
    flags = ["-std=c++17", f"-I{headers}", f"-Wl,-rpath,{tmp_path}", "-o", program]
    subprocess.run(["c++", example("cpp", tmp_path), runtime, *flags], check=True)
    # The plug-in reports the bad setting when it is loaded, and carries on.
    environment = os.environ | {"NBL_ISA": "abacus"}
    done = subprocess.run([program, plugin, recipe[1]], env=environment, capture_output=True)
    assert done.returncode == 0 and b"narrowblas: ignoring a setting" in done.stderr


def test_every_layer_of_a_dynamically_quantised_model():
    """Whole models drift apart as roundings tip, so each layer is checked on its own input."""
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    writer = {name: node for node in model.graph.node for name in node.output}
    reader = {name: node for node in model.graph.node for name in node.input}
    layers = []
    for node in model.graph.node:
        if node.op_type == "MatMulInteger" and node.input[1] in constants:
            mul = reader[reader[node.output[0]].output[0]]
            add = reader[mul.output[0]]
            names = node.input[1], node.input[3], writer[mul.input[1]].input[1], add.input[0]
            layers.append(
                (writer[node.input[0]].input[0], add.output[0], *map(constants.get, names))
            )
    watched = sorted({name for layer in layers for name in layer[:2]})
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, watched))
    session = load(model)
    assert taken(session).count("MatMulInteger") == len(layers) == 36

    ids = np.random.default_rng(0).integers(1000, 20000, (2, 9))
    feeds = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
    values = dict(zip(watched, session.run(watched, feeds)))
    for x, y, b, b_zero, b_scale, bias in layers:
        a, a_scale, a_zero = dynamic_quantise(values[x])
        sums = integer_product(a, b, a_zero, b_zero)
        check_scaled(values[y], sums, float(a_scale) * b_scale.astype(float), bias)
