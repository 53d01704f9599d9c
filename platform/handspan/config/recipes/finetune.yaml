# Adapts the model that init_from names to data.train. The network's settings come from that model.
init_from: builtin
data:
  train: ???
train:
  steps: 300
  batch_size: 32
  learning_rate: 3e-4
  validate_every: 50
  checkpoint_every: 100
