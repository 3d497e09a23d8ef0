"""Training: fine-tuning, defogging with a radiance field, and learned fog. The `learn` extra."""
