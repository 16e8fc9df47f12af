"""A saved model, perhaps with a LoRA adapter on top: what can be known without its weights, and how they load."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.quantizers import AutoHfQuantizer

from cotlab.errors import InputError, ModelError, check_choice, first_line
from cotlab.models.local import files, hardware
from cotlab.models.local.files import explained
from cotlab.models.local.hooks import mark_as_loaded
from cotlab.models.local.in_memory import without_wrapper
from cotlab.models.local.int8 import Int8Linear
from cotlab.models.local.linear import pack_linear_layers

DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")


class Checkpoint:
    def __init__(self, name: str, revision: str | None, device: Any, dtype: Any, device_map: Any) -> None:
        if device_map is not None and device is not None:
            raise InputError("Give either device or device_map, not both.")
        if not isinstance(device_map, dict | None):
            check_choice("device_map", device_map, DEVICE_MAPS)
        self.name, self.device = name, hardware.choose_device(device)
        self.dtype = hardware.choose_dtype(dtype, self.device)
        self.compute_dtype = hardware.choose_dtype(None, self.device) if self.dtype == torch.int8 else self.dtype
        """That of all but the linear layers, and of the cache."""
        self._files = self._base = files.find(name, revision)
        if self._files.is_adapter:
            self._base = self._find_base()
        self.revision = "+".join(dict.fromkeys([self._base.revision, self._files.revision]))
        with explained(name):
            self.config = AutoConfig.from_pretrained(self._base.name, trust_remote_code=False, **self._base.options)
            self.tokenizer = self._load_tokenizer()
            self._quantized = self._check_quantization()
            self._check_int8(device_map)
            self._device_map = self._check_fits(device_map)
        self.is_spread = self._device_map is not None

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
        tokenizer = AutoTokenizer.from_pretrained(
            source.name, trust_remote_code=False, mistral_format=False, **source.options
        )
        if not tokenizer.chat_template and self.config.get_text_config() is not self.config:
            tokenizer.chat_template = source.read("chat_template.json").get("chat_template")  # the image processor's
        return tokenizer

    def _check_quantization(self) -> bool:
        """Before the download. A method that transformers does not know, it would skip with only a warning."""
        configs = (self.config, self.config.get_text_config())
        quantization = next(filter(None, (getattr(config, "quantization_config", None) for config in configs)), None)
        if quantization:
            try:
                quantizer = AutoHfQuantizer.from_config(dict(quantization), pre_quantized=True)
                quantizer.validate_environment(device_map={"": self.device})
            except ImportError as error:
                raise ModelError(f"{self.name} is quantized, and needs a library: {first_line(error)}.") from error
        return bool(quantization)

    def _check_int8(self, device_map: Any) -> None:
        obstacles = {
            f"the device is {self.device}": self.device.type != "cpu",
            "a device_map is given": device_map is not None,
            f"{self.name} is quantized already": self._quantized,
            f"{self.name} is an adapter": self._files.is_adapter,
        }
        if self.dtype == torch.int8 and (found := [reason for reason, holds in obstacles.items() if holds]):
            raise InputError(f"dtype='int8' is for a plain model on a CPU, and {found[0]}.")

    def _check_fits(self, device_map: Any) -> Any:
        """Asks the configuration, so that nothing is downloaded in vain. Gives the map, if one is needed."""
        needed, free = 0, hardware.free_bytes(self.device)
        if not self._quantized:
            with torch.device("meta"):
                empty = self._auto_class.from_config(copy.deepcopy(self.config), trust_remote_code=False)
            needed = empty.num_parameters() * self.dtype.itemsize
            if self.dtype == torch.int8:
                linear = sum(layer.weight.numel() for layer in empty.modules() if type(layer) is torch.nn.Linear)
                needed = linear + max(0, empty.num_parameters() - linear) * self.compute_dtype.itemsize
        if device_map is not None:
            one_device = isinstance(device_map, str) and torch.cuda.device_count() <= 1
            return None if one_device and needed <= free else device_map
        if needed > free:
            smaller = "a smaller model or dtype='bfloat16'" if self.dtype.itemsize > 2 else "a smaller model"
            raise ModelError(
                f"{self.name} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free on "
                f"{self.device}. Use {smaller}, or device_map='auto'."
            )
        return None

    @property
    def _auto_class(self) -> Any:
        kind = type(self.config)
        only_with_images = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
        return AutoModelForImageTextToText if only_with_images else AutoModelForCausalLM

    @cached_property
    def generation_settings(self) -> dict[str, Any]:
        return self._base.read("generation_config.json")

    def load(self, packed: bool) -> Any:
        """`packed`: on a CPU, the layers may be laid out for speed, and then take no gradients."""
        # A quantized network cannot be moved once it is loaded.
        device_map = self._device_map or ({"": self.device} if self._quantized else None)
        with explained(self.name), self._bar_for_downloads_only():
            network, report = self._auto_class.from_pretrained(
                self._base.name,
                dtype="auto" if self.dtype == torch.int8 else self.dtype,
                device_map=device_map,
                output_loading_info=True,
                trust_remote_code=False,
                **self._base.options,
            )
            if missing := sorted(report["missing_keys"]):
                raise ModelError(
                    f"{self._base.name} lacks weights ({missing[0]}), so it would run on random ones. Fetch it again."
                )
            if getattr(network.config.get_text_config(), "attn_logit_softcapping", None):
                network.set_attn_implementation("eager")  # the default kernel cannot cap scores
            network = network if device_map else network.to(self.device)
            network = self._with_adapter(network) if self._files.is_adapter else network
        network.eval().requires_grad_(False)
        if self.dtype == torch.int8:
            pack_linear_layers(network, Int8Linear)
            self._convert_the_rest(network)
        elif packed and not self._quantized and not hasattr(network, "peft_config"):  # their layers read plain weights
            pack_linear_layers(network)
        mark_as_loaded(network)
        return network

    def _convert_the_rest(self, network: Any) -> None:
        """Not by `network.to`, which would also round the rotary frequencies."""
        rotations = (module.rotation for module in network.modules() if isinstance(module, Int8Linear))
        for tensor in (*network.parameters(), *rotations):
            tensor.data = tensor.data.to(self.compute_dtype)

    def _with_adapter(self, network: Any) -> Any:
        """It stays unmerged: in 16 bits, merging would round much of a small change away."""
        from peft import PeftModel

        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys")
            return without_wrapper(PeftModel.from_pretrained(network, self._files.name, **self._files.options))

    @contextmanager
    def _bar_for_downloads_only(self) -> Iterator[None]:
        """The run has a bar of its own."""
        bars, base = transformers.utils.logging, self._base
        had_bars = bars.is_progress_bar_enabled()
        weights = ("model.safetensors", "model.safetensors.index.json")
        if base.is_folder or any(
            isinstance(try_to_load_from_cache(base.name, f, **base.options), str) for f in weights
        ):
            bars.disable_progress_bar()
        try:
            yield
        finally:
            if had_bars:
                bars.enable_progress_bar()
