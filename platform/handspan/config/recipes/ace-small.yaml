# ACE-Net for two CPU cores.
extends: ace-stb
model: {crop_size: 96, coarse_size: 32}
data:
  train: synthetic
  augment: {rotation_deg: 15, scale: 0.1, shift: 0.05, wrong_side: 0.06}
train: {steps: 2400, batch_size: 32, learning_rate: 4e-3}
stages:
  gate:
    train: {steps_factor: 0.125, batch_size: 8}
