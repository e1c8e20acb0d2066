description: On a small training set, does confidence keep rising after accuracy stops?
variants: [hit]
data:
  train_images: 2000
train:
  width: 8
  steps: 1500
  batch: 64
  rate: 0.005
  probes: 20
eval:
  ideal_images: 0
points:
  - {}
  - train.depth: 6
  - train.width: 16
  - train.batch_norm: true
  - train.weight_decay: 1
  - data.train_images: 20000
