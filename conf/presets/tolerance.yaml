extends: quick
description: How does calibration depend on the pairing of target scale and tolerance?
variants: [quality]
train:
  steps: 300
sweep:
  target.scale: [0.5, 1, 1.5, 2, 3, 6]
  eval.good_within: [0.5, 1, 2, 4]
