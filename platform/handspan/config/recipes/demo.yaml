# A first run on rendered hands, which are made if the dataset `synthetic` is missing.
extends: scat-small
train:
  steps: 400
  validate_every: 400
