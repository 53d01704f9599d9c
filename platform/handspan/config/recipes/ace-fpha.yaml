# ACE-Net at the supplement's sizes for FPHA.
extends: ace-stb
model: {coarse_size: 128}
data: {train: fpha}
