# The default: the best that runs in real time on a CPU, with no pretrained weights.
preset: fast
model:
  features: {position: true, context: true, voxel_size: 0.2}
  unary: {hidden: 64, shrinkage: 0.5, learning_rate: 0.01, weight_decay: 1.5, label_smoothing: 0.08}
  crf: {pairwise: learned, inference: mean_field, iterations: 4}
  balance: 0.25
trainer:
  max_epochs: 6
