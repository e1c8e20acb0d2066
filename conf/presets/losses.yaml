description: "A classifier: does each loss still help after temperature scaling?"
variants: [cross-entropy, smoothed, focal]
seeds: [0, 1, 2, 3, 4]
data:
  dataset: calibrant.examples.classifier:dataset
train:
  network: calibrant.examples.classifier:network
  steps: 1000
  batch: 64
  rate: 0.01
eval:
  calibrator: temperature
