"""Has auto-round and llm-compressor write the tiny checkpoints in this folder. It needs both.

Beside each checkpoint, expected.pt holds every layer's weights, as the writer itself dequantises
them, multiplied by a few vectors. Give the names of checkpoints to write only those. They were
written by auto-round 0.16.1 and llm-compressor 0.15.0, and act-order, which that has dropped, by
0.12.0.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models

HERE = Path(__file__).parent
SHAPE = dict(vocab_size=32, hidden_size=64, num_hidden_layers=1, num_attention_heads=2)
SHAPE |= dict(num_key_value_heads=1, intermediate_size=64, max_position_embeddings=32)
TOKENS = torch.randint(32, (8, 16), generator=torch.Generator().manual_seed(0))


def float_model(folder, experts):
    torch.manual_seed(0)
    if experts:
        config = transformers.Qwen3MoeConfig(
            **SHAPE, num_experts=2, num_experts_per_tok=2, moe_intermediate_size=32
        )
    else:
        config = transformers.LlamaConfig(**SHAPE, tie_word_embeddings=True, attention_bias=True)
    transformers.AutoModelForCausalLM.from_config(config).half().save_pretrained(folder)
    words = Tokenizer(models.WordLevel({str(i): i for i in range(32)}, "0"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0")
    tokenizer.save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder), tokenizer


def auto_round(work, experts, form, **scheme):
    from auto_round import AutoRound

    def write(form):
        model, tokenizer = float_model(work / "floats", experts)
        rounder = AutoRound(
            model, tokenizer, iters=0, disable_opt_rtn=True, group_size=32, **scheme
        )
        rounder.quantize_and_save(str(work / form), format=form)
        return next((work / form).rglob("model.safetensors")).parent

    return write(form), write("fake")


def llm_compressor(work, experts, inputs=None, **weights):
    from compressed_tensors.quantization import QuantizationScheme
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import GPTQModifier

    model, tokenizer = float_model(work / "floats", experts)
    scheme = QuantizationScheme(targets=["Linear"], weights=weights, input_activations=inputs)
    recipe = GPTQModifier(
        config_groups={"all": scheme}, ignore=["lm_head"], actorder=weights.get("actorder")
    )
    from datasets import Dataset

    rows = {"input_ids": TOKENS.tolist(), "attention_mask": torch.ones_like(TOKENS).tolist()}
    oneshot(model=model, processor=tokenizer, recipe=recipe, dataset=Dataset.from_dict(rows))
    # GPTQ leaves the dequantised weights in the model.
    (work / "fake").mkdir()
    torch.save(model.state_dict(), work / "fake/weights.pt")
    model.save_pretrained(work / "packed", save_compressed=True, max_shard_size="16KB")
    return work / "packed", work / "fake"


GROUPS = dict(strategy="group", group_size=32)
TOKEN_INT8 = dict(num_bits=8, strategy="token", dynamic=True)
CHECKPOINTS = {
    "gptq": (auto_round, dict(form="auto_gptq", bits=4, sym=True)),
    "gptq-3-bits": (auto_round, dict(form="auto_gptq", bits=3, sym=False)),
    "gptq-experts": (auto_round, dict(form="auto_gptq", bits=4, sym=True)),
    "awq": (auto_round, dict(form="auto_awq", bits=4, sym=False)),
    "auto-round": (auto_round, dict(form="auto_round", bits=4, sym=True)),
    "auto-round-2-bits": (auto_round, dict(form="auto_round", bits=2, sym=False)),
    "w4a16-act-order": (llm_compressor, dict(num_bits=4, actorder="group", **GROUPS)),
    "w4a16-zeros": (llm_compressor, dict(num_bits=4, symmetric=False, **GROUPS)),
    "w8a16": (llm_compressor, dict(num_bits=8, strategy="channel")),
    "w8a8": (llm_compressor, dict(num_bits=8, strategy="channel", inputs=TOKEN_INT8)),
}


def write(name):
    from safetensors.torch import load_file

    writer, settings = CHECKPOINTS[name]
    with tempfile.TemporaryDirectory() as work:
        packed, fake = writer(Path(work), "experts" in name, **settings)
        shutil.rmtree(HERE / name, ignore_errors=True)
        (HERE / name).mkdir()
        for file in [packed / "config.json", *packed.glob("model*")]:
            shutil.copy(file, HERE / name)
        if (fake / "weights.pt").exists():
            weights = torch.load(fake / "weights.pt")
        else:
            weights = load_file(fake / "model.safetensors")
    vectors = torch.randn(64, 2)
    products = {
        key: w.float() @ vectors[: w.shape[1]]
        for key, w in weights.items()
        if key.endswith("_proj.weight")
    }
    torch.save({"vectors": vectors, "products": products}, HERE / name / "expected.pt")


if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKPOINTS:
        write(name)
