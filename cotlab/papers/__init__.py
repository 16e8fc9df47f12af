"""Other people's released results, and the sizes of their models."""
