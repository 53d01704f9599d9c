# The paper's table of heads by backbone. The attention's total width stays fixed; in the paper it grew with the heads.
recipe: scat
variants:
  ResNet, 2 heads: {model.backbone: resnet50.a1_in1k, model.heads: 2}
  ResNet, 4 heads: {model.backbone: resnet50.a1_in1k, model.heads: 4}
  ResNet, 8 heads: {model.backbone: resnet50.a1_in1k, model.heads: 8}
  HRNet, 2 heads: {model.backbone: hrnet_w18.ms_aug_in1k, model.heads: 2}
  HRNet, 4 heads: {model.backbone: hrnet_w18.ms_aug_in1k, model.heads: 4}
  HRNet, 8 heads: {model.backbone: hrnet_w18.ms_aug_in1k, model.heads: 8}
  Inception, 2 heads: {model.backbone: inception_v3.tv_in1k, model.heads: 2}
  Inception, 4 heads: {model.backbone: inception_v3.tv_in1k, model.heads: 4}
  Inception, 8 heads: {model.backbone: inception_v3.tv_in1k, model.heads: 8}
published:
  title: FreiHAND error (mm)
  values:
    ResNet, 2 heads: 22.4
    ResNet, 4 heads: 14.3
    ResNet, 8 heads: 6.9
    HRNet, 2 heads: 21.1
    HRNet, 4 heads: 13.7
    HRNet, 8 heads: 6.9
    Inception, 2 heads: 18.6
    Inception, 4 heads: 11.3
    Inception, 8 heads: 6.7
