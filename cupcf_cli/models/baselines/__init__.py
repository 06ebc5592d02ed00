"""Non-personalized and bias baselines."""
