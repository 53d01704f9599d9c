# A first run on rendered hands, which are made if the dataset `synthetic` is missing.
extends: scat-small
train:
  steps: 500
  validate_every: 250
