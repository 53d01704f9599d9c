# SCAT for two CPU cores, on single pictures with squared errors: the base of the small ablations.
# On so short a budget, more and smaller steps beat larger crops and batches.
extends: scat
model:
  backbone: resnet18.a1_in1k
  crop_size: 96
  attention_width: 256
  loss: {joints_2d: 5, coarse: 30000, pose_length: 2, pose_length_form: relative, pose_length_every: 4}
data:
  augment: {rotation_deg: 15, scale: 0.1, shift: 0.05}
train:
  steps: 1200
  batch_size: 16
  learning_rate: 2e-3
  validate_every: 400
  checkpoint_every: 200
