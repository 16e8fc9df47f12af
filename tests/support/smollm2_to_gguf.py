"""Write a SmolLM2 checkpoint as a GGUF file, so that llama.cpp can serve the same weights.

python smollm2_to_gguf.py HuggingFaceTB/SmolLM2-360M-Instruct smollm2-360m.gguf [bfloat16|float16|float32|Q8_0]
"""

import json
import sys
from pathlib import Path

import gguf
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def interleave_rotary_halves(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates the two halves of a head; llama.cpp rotates adjacent pairs."""
    rows, columns = weight.shape
    return weight.reshape(heads, 2, rows // heads // 2, columns).transpose(1, 2).reshape(rows, columns)


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(vocabulary))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])


def convert(model: str, target: str, dtype: str = "bfloat16") -> None:
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(model)
    types = gguf.LlamaFileType
    sixteen_bits = {"bfloat16": types.MOSTLY_BF16, "float16": types.MOSTLY_F16}
    writer.add_file_type({**sixteen_bits, "float32": types.ALL_F32, "Q8_0": types.MOSTLY_Q8_0}[dtype])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith("q_proj.weight"):
            weight = interleave_rotary_halves(weight, heads)
        elif name.endswith("k_proj.weight"):
            weight = interleave_rotary_halves(weight, kv_heads)
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if weight.ndim == 1:
            writer.add_tensor(new_name, weight.float().numpy())
        elif dtype == "Q8_0":
            blocks = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(new_name, gguf.quants.quantize(weight.float().numpy(), blocks), raw_dtype=blocks)
        elif dtype != "bfloat16":
            writer.add_tensor(new_name, weight.to(getattr(torch, dtype)).numpy())
        else:
            raw = weight.bfloat16().contiguous().view(torch.uint8).numpy()
            writer.add_tensor(new_name, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    convert(*sys.argv[1:])
