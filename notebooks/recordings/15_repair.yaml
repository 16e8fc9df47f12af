part: repair
limit: 48
max_tokens: 512
