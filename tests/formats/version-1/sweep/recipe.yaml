data: spectra.zarr
epochs: 3
batch_size: 128
lr: 0.0044
weight_decay: 0.038
dropout: 0.1
seed: 0
optimizer: adamw
schedule: cosine
decay_epochs: 100
decay_factor: 0.5
clip_norm: null
patience: null
precision: float32
warm_start: null
memory_gib: 4.0
checkpoint_seconds: 60.0
model:
  class: se-cnn
  channels: 2
  reduction: 8
  hidden: 4
task:
  class: reionization
  bands: one
  noise: none
  hours: null
  loss: mse
