description: The same study on the filter network, in seconds
train:
  network: filter
  steps: 100
  rate: 0.2
eval:
  ideal_images: 0
