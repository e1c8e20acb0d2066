description: "Your own study: real handwritten digits, placed on a canvas and occluded"
data:
  source: calibrant.examples.digits:images
train:
  network: calibrant.examples.digits:network
  steps: 600
  batch: 64
  rate: 0.005
eval:
  images: 5000
