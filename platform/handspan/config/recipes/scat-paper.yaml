# The paper's three stages. It expects datasets named after their formats; data.train is the target.
extends: scat
data:
  train: freihand
  watch: {dexter: dexter}
stages:
  rendered:
    data: {train: rhd, val: []}
  mixed:
    data:
      train: {freihand: 1, ho3d: 1, stb: 1, mhp: 1, interhand: 1}
      val: []
  target:
    train: {epochs: 10, learning_rate: 1e-4}
