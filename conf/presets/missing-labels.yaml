extends: quick
description: Does a head learn the labelling rate, and does masking mend it?
variants: [visible]
train:
  steps: 300
sweep:
  data.mask_unlabelled: [false, true]
  data.labelled_rate: [0.25, 0.5, 0.75, 1]
