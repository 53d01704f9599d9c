# The price of ACE-Net's fine encoder, for the model that init_from names.
# With no budget, the penalty alone decides how often the fine encoder runs.
recipe: ace-gate
set: {model.fine_budget: null}
seeds: 1
variants:
  '1': {model.loss.fine_use: 1}
  '3': {model.loss.fine_use: 3}
  '6': {model.loss.fine_use: 6}
  '10': {model.loss.fine_use: 10}
