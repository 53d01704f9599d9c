# ACE-Net at the supplement's sizes for STB, for GPUs. The encoders learn on single frames, then the gate on clips.
model:
  kind: ace
  crop_size: 256
  fine_channels: 64
  coarse_size: 64
  coarse_channels: 32
  fine_budget: 0.18
data:
  train: stb
  augment: {shake: 0}
train:
  epochs: 40
  batch_size: 64
  learning_rate: 2e-3
  weight_decay: 0.05
stages:
  encoders: {}
  gate:
    data:
      augment: {frames: 16, wrong_side: 0.02}
    train: {steps_factor: 0.04, batch_size: 16, learning_rate: 3e-3, freeze: [coarse, fine]}
