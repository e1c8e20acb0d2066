extends: quick
description: What does a head say about removed dots if it trained on few, or none?
test:
  removed_rate: 0.4
train:
  steps: 300
sweep:
  data.removed_rate: [0, 0.01, 0.05, 0.1, 0.2, 0.4]
