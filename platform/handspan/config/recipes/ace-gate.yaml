# Trains the gate and the refinement of the ACE-Net that init_from names again, on clips.
init_from: ???
model: {kind: ace}
data:
  augment: {rotation_deg: 15, scale: 0.1, shift: 0.05, wrong_side: 0.02, frames: 16, shake: 0}
train: {steps: 300, batch_size: 8, learning_rate: 3e-3, weight_decay: 0.05, freeze: [coarse, fine]}
