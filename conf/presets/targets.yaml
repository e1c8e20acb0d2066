extends: quick
description: All seven variants side by side, against the ideal observer
variants: [present, visible, quality, hit, product, focal, spread]
train:
  steps: 2000
eval:
  ideal_images: 10000
