extends: quick
description: What if the location head is unstable?
variants: [visible, quality]
train:
  steps: 600
  probes: 30
sweep:
  train.jitter: [0, 0.5, 1, 2]
