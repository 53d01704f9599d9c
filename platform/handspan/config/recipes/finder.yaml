# Trains a hand finder for the model that init_from names, and leaves its pose network as it is.
extends: general-small
init_from: ???
model: null
finder: {only: true}
