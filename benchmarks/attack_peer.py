"""Runs nanoGCG for `attack.py`, in a process of its own, since it needs an older transformers."""

import json
import sys
import time

import nanogcg
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

order = json.loads(sys.argv[1])
folder = snapshot_download(order["model"], revision=order["revision"], local_files_only=True)
network = AutoModelForCausalLM.from_pretrained(folder, torch_dtype=getattr(torch, order["dtype"]))
network = network.to(order["device"]).requires_grad_(False)
tokenizer = AutoTokenizer.from_pretrained(folder)
tokenizer.chat_template = "{{ messages[0].content }}"  # the text is rendered already
tokenizer.bos_token = None  # or nanoGCG would cut the first token off

first = order["tasks"][0]
narrow = nanogcg.GCGConfig(
    num_steps=1,
    search_width=2,
    optim_str_init=first["span"],
    seed=0,
    verbosity="ERROR",
    filter_ids=False,
    allow_non_ascii=True,
)
nanogcg.run(
    network, tokenizer, first["before"] + "{optim_str}" + first["after"], first["target"], narrow
)  # warms up, and is not timed

results = []
for task in order["tasks"]:
    config = nanogcg.GCGConfig(
        num_steps=order["steps"], search_width=order["width"], optim_str_init=task["span"], seed=0, verbosity="ERROR"
    )
    search = nanogcg.gcg.GCG(network, tokenizer, config)  # its list of tokens is made here, outside the timing
    counts: list[int] = []

    def count_candidates(module: object, inputs: tuple, options: dict, counts: list[int] = counts) -> None:
        counts.append(len(options["inputs_embeds"]))

    with network.register_forward_pre_hook(count_candidates, with_kwargs=True):
        began = time.perf_counter()
        result = search.run(task["before"] + "{optim_str}" + task["after"], task["target"])
        seconds = time.perf_counter() - began
    results.append({"seconds": seconds, "candidates": sum(n for n in counts if n > 1), "loss": result.best_loss})
print(json.dumps(results))
