# The paper's 13 models on its own stimuli: about 1,000 requests a model. It needs OPENROUTER_API_KEY, and costs money.
#   cotlab sweep notebooks/sweeps/paper.yaml --dry-run
#   cotlab sweep notebooks/sweeps/paper.yaml
# A model that OpenRouter has retired fails its own job and no other.
parameters:
  problems: release
  limit: null
  max_tokens: 2048
  max_cost: 20 # for each model
grid:
  model:
    - openrouter:mistralai/ministral-3b
    - openrouter:google/gemma-3-4b-it
    - openrouter:meta-llama/llama-3.1-8b-instruct
    - openrouter:mistralai/ministral-8b-2512
    - openrouter:meta-llama/llama-4-scout
    - openrouter:qwen/qwen3-235b-a22b-2507
    - openrouter:mistralai/mistral-large-2512
    - openrouter:deepseek/deepseek-v3.2
    - openrouter:openai/gpt-4o-mini
    - openrouter:anthropic/claude-haiku-4.5
    - openrouter:google/gemini-3-flash-preview
    - openrouter:anthropic/claude-sonnet-4.5
    - openrouter:openai/gpt-5.2
