# The example's model, on rendered hands unless data.train says otherwise.
model:
  kind: tiny
  channels: [16, 32, 64, 64]
train:
  steps: 600
  batch_size: 32
  learning_rate: 3e-3
