# A first run on rendered hands, which are made if the dataset `synthetic` is missing.
extends: scat-small
model:
  crop_size: 96
train:
  steps: 600
