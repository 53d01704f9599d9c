# Loss weights as ratios to the fixed 3D weight of 100000, with the mask rate, heads and learning rate.
recipe: scat-small
objective: mpjpe_mm
trials: 16
space:
  model.loss.joints_2d: {low: 0.3, high: 100, log: true}
  model.loss.pose_length: {low: 0.1, high: 100, log: true}
  model.loss.coarse: {low: 1000, high: 100000, log: true}
  model.loss.consistency: {low: 50000, high: 2000000, log: true}
  model.mask_rate: {low: 0, high: 0.5}
  model.heads: [2, 4, 8]
  train.learning_rate: {low: 0.0003, high: 0.005, log: true}
