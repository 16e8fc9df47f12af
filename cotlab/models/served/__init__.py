"""Models behind an OpenAI-style chat endpoint."""
