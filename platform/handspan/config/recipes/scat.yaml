# SCAT at the paper's size and settings, for GPUs.
model:
  kind: scat
  backbone: resnet50.a1_in1k # or hrnet_w18.ms_aug_in1k, inception_v3.tv_in1k
  crop_size: 224
  heads: 8
  mask_rate: 0.1
  iterations: 3
  loss: {joints_3d: 100000, joints_2d: 10, pose_length: 10, pose_length_form: absolute}
data:
  augment: {rotation_deg: 30, motion_blur: 0.25}
train:
  epochs: 40
  batch_size: 96
  learning_rate: 5e-4
