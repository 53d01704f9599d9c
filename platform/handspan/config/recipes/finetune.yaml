# Adapts the model that init_from names to data.train. The network's settings come from that model.
init_from: builtin
data:
  train: ???
  val_rows: 256
train:
  steps: 300
  batch_size: 32
  learning_rate: 5e-4
  backbone_rate: 0.2 # a pretrained backbone, and a ViT above all, forgets at the head's rate
  layer_decay: 0.85
  beta2: 0.98
  grad_clip: 50
  validate_every: 100
  checkpoint_every: 100
