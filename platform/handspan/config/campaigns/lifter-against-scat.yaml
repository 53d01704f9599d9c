# The lifter with scat-plain's backbone, crop, augmentation and schedule, to set beside that recipe's results.
recipe: general-small
set:
  model: {crop_margin: 1.4, upright: false}
  finder: null
  data.augment: {rotation_deg: 15, refit: false, scale: 0.1, shift: 0.05, colour: 0.25, motion_blur: 0.25, occlusion: 0, things: 0, backdrop: 0, restyle: 0, wrong_side: 0.1}
  train: {steps: 1200, batch_size: 16, learning_rate: 2e-3, warmup: 0.05, weight_decay: 0}
variants:
  lifter: {}
