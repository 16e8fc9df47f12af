"""Which models cotlab's own attention functions can serve, and what those need to know of them."""

from typing import Any

ARCHITECTURES = frozenset(
    """llama llama4_text mistral ministral3 mixtral qwen2 qwen3 qwen3_moe gemma gemma2 gemma3_text gemma4_text phi phi3
    gpt2 gpt_oss granite olmo2 olmo3 smollm3""".split()
)
"""Those whose tokens the tests compare with `generate`. Any other takes the fallback."""
WRAPPERS = frozenset("gemma3 gemma4 llama4 mistral3".split())
"""These add an image encoder to one of the above, and leave text alone."""
LONGEST_PASS = 8192
"""No flat sequence is this long."""


def can_serve(config: Any) -> bool:
    text = config.get_text_config()
    return (
        (config is text or config.model_type in WRAPPERS)
        and text.model_type in ARCHITECTURES
        and getattr(text, "use_bidirectional_attention", None) not in (True, "all")
        # From this index on, Llama 4 scales a query by its place in the pass, which here is not its position.
        and getattr(text, "floor_scale", LONGEST_PASS) >= LONGEST_PASS
    )


def _ropes(config: Any) -> list[dict[str, Any]]:
    """The settings of its rotary positions. Each type of layer may have its own."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return [each for each in rope.values() if isinstance(each, dict)] or [rope]


def _stated_length(config: Any) -> int:
    names = ("max_position_embeddings", "max_seq_len", "seq_length")
    return next(filter(None, (getattr(config.get_text_config(), name, None) for name in names)), 2**31)


def context_length(config: Any) -> int:
    """The stated length, or the longer one to which YaRN or a dynamic rope stretches it."""
    lengths = [stated := _stated_length(config)]
    for rope in _ropes(config):
        if rope.get("rope_type") == "yarn":
            lengths.append(rope.get("original_max_position_embeddings", stated) * (rope.get("factor") or 1))
        if rope.get("rope_type") == "dynamic":
            lengths.append(stated * rope["factor"])
    return int(max(lengths))


def batchable_length(config: Any) -> int:
    """Past this length a row must go through the stock model, and alone."""
    text = config.get_text_config()
    for rope in _ropes(config):  # these two go by the longest row of a batch
        if rope.get("rope_type") == "longrope":
            return rope["original_max_position_embeddings"]
        if rope.get("rope_type") == "dynamic":
            return _stated_length(config) - 1  # only a shorter pass than that resets it
    if text.model_type == "llama4_text":  # it then attends in chunks
        return min(text.attention_chunk_size or LONGEST_PASS, LONGEST_PASS - 1, context_length(config))
    return context_length(config)


def key_shapes(config: Any) -> list[tuple[int, int]]:
    """For each layer, how many heads its keys have and their size."""
    text = config.get_text_config()
    layers = text.per_layer_config if text.model_type == "gemma4_text" else [text] * text.num_hidden_layers
    return [
        (
            getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads,
            getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads,
        )
        for layer in layers
    ]
