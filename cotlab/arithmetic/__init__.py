"""Numbers, units and equations, read from text and worked out exactly."""
