extends: quick
description: What if the quality measure is noisy?
variants: [quality]
train:
  steps: 300
sweep:
  target.noise: [0, 0.1, 0.2, 0.4, 0.8]
