"""What the tests of narrowblas.torch share. PyTorch is imported only when one of them runs."""

from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"
_SMALL = dict(
    vocab_size=96, hidden_size=64, intermediate_size=96, num_hidden_layers=2, num_attention_heads=2
)
_DECODER = _SMALL | dict(num_key_value_heads=1, head_dim=32)
# Every token takes all four experts, or rounding could tip a choice between two.
_SPARSE = _DECODER | dict(num_experts_per_tok=4)
# By name, a class of Transformers and the settings of a tiny model.
MODELS = {
    "llama": ("LlamaForCausalLM", _DECODER | dict(tie_word_embeddings=True)),
    "gemma2": ("Gemma2ForCausalLM", _DECODER | dict(sliding_window=4, attn_logit_softcapping=0.1)),
    "gpt2": ("GPT2LMHeadModel", dict(vocab_size=96, n_embd=64, n_layer=2, n_head=2)),
    "falcon": ("FalconForCausalLM", dict(_SMALL, bias=True)),
    "bert": ("BertForMaskedLM", _SMALL),
    "t5": (
        "T5ForConditionalGeneration",
        dict(vocab_size=96, d_model=64, d_kv=32, d_ff=96, num_layers=1, num_heads=2),
    ),
    "qwen3-moe": ("Qwen3MoeForCausalLM", _SPARSE | dict(num_experts=4, moe_intermediate_size=48)),
    "mixtral": ("MixtralForCausalLM", _SPARSE | dict(num_local_experts=4)),
    "gpt-oss": ("GptOssForCausalLM", _SPARSE | dict(num_local_experts=4, sliding_window=4)),
}


@pytest.fixture(name="torch")
def seeded_torch():
    import torch

    torch.manual_seed(0)
    return torch


def error(result, expected):
    return ((result - expected).float().norm() / expected.float().norm()).item()


def tiny(name, **changes):
    import torch
    import transformers

    kind, settings = getattr(transformers, MODELS[name][0]), MODELS[name][1]
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings | changes)).eval()
    for key, x in model.named_parameters():  # which all start as zeros or ones
        if x.ndim == 1 or key.endswith("bias"):
            x.data += torch.randn_like(x) / 20
    return model


def inputs(model, rows=2, length=7):
    """Tokens, with some padding on the right."""
    import torch

    ids = torch.randint(3, 32, (rows, length), generator=torch.Generator().manual_seed(length))
    mask = (torch.arange(length) < length - torch.arange(rows)[:, None]).long()
    others = {"decoder_input_ids": ids[:, :3].clone()} if model.config.is_encoder_decoder else {}
    return {"input_ids": ids, "attention_mask": mask, **others}


def logits(model, **shape):
    import torch

    with torch.no_grad():
        return model(**inputs(model, **shape)).logits
