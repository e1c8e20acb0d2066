extends: quick
description: When the test images change, does ranking survive while calibration fails?
variants: [quality, hit]
train:
  steps: 300
points:
  - {}
  - test.noise: 0.3
  - test.noise: 0.4
  - test.brightest: 0.5
  - test.brightest: 0.3
  - test.margin: 0
