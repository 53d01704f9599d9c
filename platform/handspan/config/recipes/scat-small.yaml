# SCAT for two CPU cores, steadied by a consistency loss between consecutive frames.
extends: scat-plain
model:
  mask_rate: 0
  loss: {pose_length: 0, form_3d: distance, consistency: 500000, consistency_ramp: 1}
data:
  augment: {frames: 2}
train:
  batch_size: 8
