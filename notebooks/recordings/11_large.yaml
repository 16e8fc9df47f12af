part: large
model: HuggingFaceTB/SmolLM3-3B
model_options: {dtype: int8}
limit: 48
max_tokens: 1536
