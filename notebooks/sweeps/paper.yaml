# The paper's 13 models, one of them by a stand-in, on its own stimuli:
# about 1,000 requests a model. It needs OPENROUTER_API_KEY, and costs money.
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
    # A stand-in: the paper's mistralai/ministral-3b is gone. This is another model, so its numbers are no replication.
    - openrouter:mistralai/ministral-3b-2512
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
    # It takes no temperature, so it samples by its own settings: unlike the others, it is not greedy.
    - { model: "openrouter:openai/gpt-5.2", model_options: { omit: [temperature] } }
