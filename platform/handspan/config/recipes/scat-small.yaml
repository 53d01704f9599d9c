# SCAT for two CPU cores.
extends: scat
model:
  backbone: resnet18.a1_in1k
  crop_size: 128
  attention_width: 256
  loss: {pose_length: 2, pose_length_form: relative}
train:
  steps: 1200
  batch_size: 32
  learning_rate: 1e-3
  validate_every: 200
  checkpoint_every: 200
