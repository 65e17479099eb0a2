# The default: quick on a CPU, with no pretrained weights.
preset: fast
model:
  features:
    superpixels: {kernel_size: 1.33}
    position: true
    context: true
    voxel_size: 0.15
  unary: {hidden: 256, shrinkage: 0.5, learning_rate: 0.01, weight_decay: 1.5, label_smoothing: 0.2}
  crf: {pairwise: learned, inference: mean_field, iterations: 4, terms: 1, learning_rate: 0.05, class_learning_rate: 0.001}
  balance: 0.35
