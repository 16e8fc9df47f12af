"""From problems and settings to judged trials, and the folder that keeps them."""
