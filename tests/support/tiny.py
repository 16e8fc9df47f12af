"""Tiny random models of each architecture that the engine serves."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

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
    "gpt2": {"num_key_value_heads": None, "scale_attn_by_inverse_layer_idx": True},
}


def tiny(architecture="llama", **changes):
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
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        architecture, **{name: value for name, value in settings.items() if value is not None}
    )
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
