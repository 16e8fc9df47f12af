part: large
model: HuggingFaceTB/SmolLM2-360M-Instruct
limit: 48
budget: 128
max_tokens: 256
example_budget: 1
