# `fast`, with finer superpixels and a frozen pretrained backbone.
preset: accurate
model:
  features:
    superpixels: {kernel_size: 1.0}
    position: true
    context: true
    voxel_size: 0.2
    backbone: vit_base_patch14_dinov2.lvd142m
    backbone_layers: [-4, -1]
    backbone_scale: 1.3
  unary:
    hidden: 128
    shrinkage: 1.0
    learning_rate: 0.005
    weight_decay: 2.0
    voxel_learning_rate: 0.02
    voxel_weight_decay: 0.5
    label_smoothing: 0.2
  crf: {pairwise: learned, inference: mean_field, iterations: 4, terms: 1, class_learning_rate: 0.001}
  balance: 0.35
