# general-small on rendered hands alone, for those who cannot use research-only data. Its backbone starts from ImageNet
# weights; model.pretrained=false does without them.
extends: general-small
data: {train: synthetic}
