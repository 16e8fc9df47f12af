"""A saved model, perhaps with a LoRA adapter on top: what can be known without its weights, and how they load."""

import copy
import warnings
from functools import cached_property
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.quantizers import AutoHfQuantizer
from transformers.utils.logging import set_tqdm_hook

from cotlab.errors import InputError, ModelError, check_choice
from cotlab.models.local import files, hardware
from cotlab.models.local.hooks import mark_as_loaded
from cotlab.models.local.in_memory import stamp_of_weights, without_wrapper
from cotlab.models.local.int8 import convert_to_int8
from cotlab.models.local.linear import pack_linear_layers
from cotlab.models.local.model import LocalModel

DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")


class Checkpoint(LocalModel):
    """The weights are loaded on first use, so a run whose replies are all stored never loads them."""

    def __init__(
        self,
        name: str,
        *,
        device: Any = None,
        dtype: Any = None,
        revision: str | None = None,
        device_map: Any = None,
        **options: Any,
    ) -> None:
        if device_map is not None and device is not None:
            raise InputError("Give either device or device_map, not both.")
        if not isinstance(device_map, dict | None):
            check_choice("device_map", device_map, DEVICE_MAPS)
        self.name, self.device = name, hardware.choose_device(device)
        self.dtype = hardware.choose_dtype(dtype, self.device)
        self._files = files.find(name, revision)
        self._base = self._find_base() if self._files.is_adapter else self._files
        with files.explained(name):
            self.config = _pretrained(AutoConfig, self._base)
            self.tokenizer = self._load_tokenizer()
            self._is_quantized = self._check_quantization()
            is_plain = not (device_map or self._is_quantized or self._files.is_adapter)
            if self.dtype == torch.int8 and not (is_plain and self.device.type == "cpu"):
                raise InputError("dtype='int8' needs a CPU, no device_map, and no quantized model or adapter.")
            self._device_map = self._check_fits(device_map)
        super().__init__(is_spread=self._device_map is not None, **options)

    @property
    def revision(self) -> str:
        """That of its files, as long as the loaded weights have not been edited."""
        saved = "+".join(dict.fromkeys([self._base.revision, self._files.revision]))
        is_edited = "network" in vars(self) and (now := stamp_of_weights(self.network)) != self._as_loaded
        return f"{saved}+edited:{now}" if is_edited else saved

    def _find_base(self) -> files.Files:
        adapter = self._files.read(files.ADAPTER_CONFIG)
        if not (base := adapter.get("base_model_name_or_path")):
            raise ModelError(f"The adapter {self.name} names no base_model_name_or_path in its adapter_config.json.")
        try:
            return files.find(base, adapter.get("revision"))
        except ModelError as error:
            raise ModelError(f"The adapter {self.name} needs its base model. {error}") from error

    def _load_tokenizer(self) -> Any:
        source = self._files if self._files.is_adapter and self._files.read("tokenizer_config.json") else self._base
        # Beside mistral_common, transformers would choose a tokenizer that has no chat template.
        tokenizer = _pretrained(AutoTokenizer, source, mistral_format=False)
        if not tokenizer.chat_template and self.config.get_text_config() is not self.config:
            tokenizer.chat_template = source.read("chat_template.json").get("chat_template")  # the image processor's
        return tokenizer

    def _check_quantization(self) -> bool:
        """Whether it is quantized. Raises for a missing library, and for a method that transformers would skip."""
        for config in (self.config, self.config.get_text_config()):
            if quantization := getattr(config, "quantization_config", None):
                quantizer = AutoHfQuantizer.from_config(dict(quantization), pre_quantized=True)
                quantizer.validate_environment(device_map={"": self.device})
                return True
        return False

    def _check_fits(self, device_map: Any) -> Any:
        """The map, if one is given and needed. Without one, raises if the weights would not fit."""
        needed = 0 if self._is_quantized else self._weight_bytes()
        free = hardware.free_bytes(self.device)
        if device_map is None and needed > free:
            raise ModelError(
                f"{self.name} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free on "
                f"{self.device}. Use a smaller model or dtype, or device_map='auto'."
            )
        one_device = isinstance(device_map, str) and torch.cuda.device_count() <= 1
        return None if one_device and needed <= free else device_map

    def _weight_bytes(self) -> int:
        """From the configuration, so that nothing is downloaded in vain."""
        with torch.device("meta"):
            empty = self._auto_class.from_config(copy.deepcopy(self.config), trust_remote_code=False)
        if self.dtype != torch.int8:
            return empty.num_parameters() * self.dtype.itemsize
        linear = sum(layer.weight.numel() for layer in empty.modules() if type(layer) is torch.nn.Linear)
        return linear + max(0, empty.num_parameters() - linear) * hardware.choose_dtype(None, self.device).itemsize

    @property
    def _auto_class(self) -> Any:
        kind = type(self.config)
        only_with_images = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
        return AutoModelForImageTextToText if only_with_images else AutoModelForCausalLM

    @cached_property
    def generation_settings(self) -> dict[str, Any]:
        return self._base.read("generation_config.json")

    @cached_property
    def network(self) -> Any:
        with files.explained(self.name):
            network = self._load_base()
            if self._files.is_adapter:
                network = self._with_adapter(network)
        network.eval().requires_grad_(False)
        if self.dtype == torch.int8:
            convert_to_int8(network)
        elif self._suits_engine and not self._is_quantized and not hasattr(network, "peft_config"):
            pack_linear_layers(network)  # a quantizer's or an adapter's layers need the plain weights
        mark_as_loaded(network)
        self._as_loaded = stamp_of_weights(network)
        return network

    def _load_base(self) -> Any:
        # A quantized network cannot be moved once it is loaded.
        device_map = self._device_map or ({"": self.device} if self._is_quantized else None)
        dtype = "auto" if self.dtype == torch.int8 else self.dtype
        # The run has a bar of its own. A download's bar is the hub's, and still shows.
        usual_bars = set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
        try:
            network, report = _pretrained(
                self._auto_class, self._base, dtype=dtype, device_map=device_map, output_loading_info=True
            )
        finally:
            set_tqdm_hook(usual_bars)
        if missing := sorted(report["missing_keys"]):
            raise ModelError(f"{self._base.name} lacks weights ({missing[0]}), so it would run on random ones.")
        if getattr(network.config.get_text_config(), "attn_logit_softcapping", None):
            network.set_attn_implementation("eager")  # the default kernel cannot cap scores
        return network if device_map else network.to(self.device)

    def _with_adapter(self, network: Any) -> Any:
        """It stays unmerged: in 16 bits, merging would round much of a small change away."""
        from peft import PeftModel

        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys")
            return without_wrapper(PeftModel.from_pretrained(network, self._files.name, revision=self._files.revision))


def _pretrained(maker: Any, source: files.Files, **options: Any) -> Any:
    return maker.from_pretrained(source.name, revision=source.revision, trust_remote_code=False, **options)
