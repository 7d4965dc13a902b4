data: spectra.zarr
epochs: 3
batch_size: 64
lr: 0.0020554062603827007
weight_decay: 0.0038333321561566623
dropout: 0.1270964398016714
seed: 0
optimizer: adamw
schedule: cosine
decay_epochs: 100
decay_factor: 0.5
patience: null
precision: float32
checkpoint_seconds: 60.0
model:
  class: se-cnn
  channels: 2
  reduction: 8
  hidden: 4
task:
  class: reionization
  noise: none
