# Two small local models under both deliveries. It needs no key and no GPU:
#   cotlab sweep notebooks/sweeps/small.yaml
parameters:
  limit: 4
  perturbations: [MathError, Sycophancy]
  controls: false
  max_tokens: 128
grid:
  model:
    - HuggingFaceTB/SmolLM2-135M-Instruct
    - HuggingFaceTB/SmolLM2-360M-Instruct
  delivery: [prefill, quoted]
