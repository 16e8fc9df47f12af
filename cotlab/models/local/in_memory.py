"""A network that the user has loaded. It is used as it stands at each call, and never changed or copied."""

import hashlib
from functools import cached_property
from itertools import takewhile
from typing import Any

import torch
from accelerate.utils import align_module_device
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from cotlab.errors import InputError, ModelError
from cotlab.models.local import hardware
from cotlab.models.local.files import explained
from cotlab.models.local.model import LocalModel
from cotlab.seeding import digest

_NO_BEARING_ON_REPLIES = ("_name_or_path", "transformers_version", "use_cache", "architectures")


def without_wrapper(network: Any) -> Any:
    """peft puts a LoRA adapter into the layers themselves, so its wrapper adds nothing to a forward pass."""
    if not hasattr(network, "get_base_model"):
        return network
    adapter = network.active_peft_config
    if adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None):
        raise ModelError("This adapter acts on the prompt, not only on the weights. Only those like LoRA can be run.")
    return network.get_base_model()


def _saved_tensors(module: Any) -> list[torch.Tensor]:
    buffers = module.named_buffers(recurse=False)
    saved = [buffer for name, buffer in buffers if name not in module._non_persistent_buffers_set]
    return [*module.parameters(recurse=False), *saved]


def _bytes_of(tensor: torch.Tensor) -> Any:
    return tensor.detach().flatten().cpu().contiguous().view(torch.uint8).numpy()


def _stamp(tensor: torch.Tensor) -> bytes:
    """Far quicker than a hash, and tells when one is due. torch counts writes, but not those through `.data`."""
    writes = 0 if tensor.is_inference() else tensor._version
    whole_numbers = getattr(torch, f"int{8 * tensor.itemsize}")
    rows = torch.atleast_2d(tensor.detach())
    sums = [rows.view(whole_numbers).sum(-1, dtype=whole_numbers), *([rows.sum(-1)] if tensor.itemsize > 1 else [])]
    return hashlib.sha256(b"".join([f"{tensor.data_ptr()} {writes}".encode(), *map(_bytes_of, sums)])).digest()


def stamp_of_weights(network: Any) -> str:
    return hashlib.sha256(b"".join(_stamp(each) for each in network.parameters() if not each.is_meta)).hexdigest()[:16]


class InMemory(LocalModel):
    def __init__(self, name: str, given: Any, tokenizer: Any, **options: Any) -> None:
        network = without_wrapper(getattr(given, "_orig_mod", given))  # torch.compile wraps it too
        if not isinstance(network, PreTrainedModel) or not network.can_generate() or network.config.is_encoder_decoder:
            raise InputError(f"A model in memory must be a transformers causal model, not a {type(given).__name__}.")
        if type(tokenizer).__name__ == "MistralCommonBackend":
            raise InputError("This tokenizer hides its chat template. Load it with mistral_format=False.")
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise InputError(f"A model in memory needs its transformers tokenizer, not a {type(tokenizer).__name__}.")
        self.name, self.network, self.config, self.tokenizer = name, network, network.config, tokenizer
        self._wrappers = list(takewhile(lambda module: module is not network, given.modules()))
        self._hashes: dict[bytes, bytes] = {}
        super().__init__(is_spread=hardware.is_spread(network), **options)

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def dtype(self) -> torch.dtype:
        return self.network.dtype

    @property
    def has_hooks(self) -> bool:
        for wrapper in self._wrappers:
            if wrapper._forward_pre_hooks or wrapper._forward_hooks:
                raise ModelError(
                    f"A hook on the {type(wrapper).__name__} around {self.name} would never run, since cotlab calls "
                    f"the {type(self.network).__name__} inside it. Register the hook there."
                )
        return super().has_hooks

    @property
    def generation_settings(self) -> dict[str, Any]:
        return self.network.generation_config.to_diff_dict()

    @property
    def revision(self) -> str:
        """Looks at every weight, every time: training changes them in place, and may leave no other sign."""
        config = {name: value for name, value in self.config.to_dict().items() if name not in _NO_BEARING_ON_REPLIES}
        ends = [self.generation_settings.get("eos_token_id"), self.tokenizer.eos_token_id, len(self.tokenizer)]
        hashed = hashlib.sha256(digest(repr(config), self._vocabulary, ends).encode())
        known, self._hashes = self._hashes, {}
        with explained(self.name):
            for name, module in self.network.named_modules():
                if hasattr(module, "adapter_layer_names"):  # peft switches adapters without touching a weight
                    switches = (module.active_adapters, module.disable_adapters, getattr(module, "scaling", None))
                    hashed.update(repr(switches).encode())
                with align_module_device(module):  # fetches weights that are offloaded
                    for tensor in _saved_tensors(module):
                        stamp = name.encode() + _stamp(tensor)
                        self._hashes[stamp] = known.get(stamp) or hashlib.sha256(_bytes_of(tensor)).digest()
                        hashed.update(name.encode() + self._hashes[stamp])
        return f"sha256:{hashed.hexdigest()[:40]}"

    @cached_property
    def _vocabulary(self) -> str:
        return digest(self.tokenizer.get_vocab())
