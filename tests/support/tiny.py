"""Tiny random models of each architecture that the engine serves."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedTokenizerFast

from support.templates import TEMPLATES

VOCABULARY, END = 40, 1
WINDOW = {"sliding_window": 8}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2}
SPECIAL = {
    "mistral": WINDOW,
    "mixtral": WINDOW | EXPERTS | {"num_local_experts": 4},
    "qwen2": MIXED | {"use_sliding_window": True},
    "qwen3": {"head_dim": 16},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16},
    "gemma": {"head_dim": 16},
    "gemma2": MIXED | {"head_dim": 16, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 4},
    "gemma3_text": MIXED | {"head_dim": 16},
    "phi3": WINDOW,
    "gemma4_text": {
        "head_dim": 8,
        "global_head_dim": 16,
        "num_global_key_value_heads": 1,
        "attention_k_eq_v": True,
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": 2 * MIXED["layer_types"],
        "vocab_size_per_layer_input": VOCABULARY,
        "hidden_size_per_layer_input": 8,
    }
    | WINDOW,
    "gpt_oss": MIXED | EXPERTS | {"head_dim": 16, "num_local_experts": 4},
    "llama4_text": {"head_dim": 8, "num_local_experts": 4, "intermediate_size_mlp": 48, "no_rope_layer_interval": 2},
    "ministral3": {"head_dim": 8},
    "olmo3": MIXED,
    "smollm3": {"no_rope_layer_interval": 2},
    "qwen3_5_text": {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"]}
    | {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
    | {f"linear_num_{part}_heads": 2 for part in ("key", "value")},
    "gpt2": {"num_key_value_heads": None, "scale_attn_by_inverse_layer_idx": True},
}


WRAPPED = {"gemma3": "gemma3_text", "gemma4": "gemma4_text", "llama4": "llama4_text", "mistral3": "ministral3"}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def tiny(architecture="llama", **changes):
    """One with an image encoder, if the architecture has one."""
    config = text_config(WRAPPED.get(architecture, architecture), **changes)
    if architecture in WRAPPED:
        config = AutoConfig.for_model(architecture, text_config=config.to_dict(), vision_config=dict(VISION))
    torch.manual_seed(0)
    maker = AutoModelForImageTextToText if architecture in WRAPPED else AutoModelForCausalLM
    return maker.from_config(config, attn_implementation="eager").eval().requires_grad_(False)


def text_config(architecture, **changes):
    settings = {"vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    settings |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
    # Weights large enough that the context really decides each token.
    settings |= {
        "initializer_range": 0.4,
        "tie_word_embeddings": False,
        "pad_token_id": 0,
        "bos_token_id": 2,
        "eos_token_id": END,
    }
    settings |= SPECIAL.get(architecture, {}) | changes
    return AutoConfig.for_model(architecture, **{name: value for name, value in settings.items() if value is not None})


def byte_tokenizer(template, special=()):
    """One token for each byte, and one for each of the special texts."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({text: token for token, text in enumerate(["<pad>", "<eos>", *alphabet])}, []))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    inner.add_special_tokens(["<|im_start|>", "<|im_end|>", *special])
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<eos>", pad_token="<pad>", chat_template=template)


def saved(folder, template=TEMPLATES["plain"], architecture="llama"):
    """Writes a tiny model with its tokenizer, and returns both."""
    tokenizer = byte_tokenizer(template)
    network = tiny(architecture, vocab_size=len(tokenizer))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return network, tokenizer
