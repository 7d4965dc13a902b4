# All three neutral fractions from all three bands: the best point estimator here.
data: reionization.zarr
epochs: 60
batch_size: 128
lr: 2e-3
weight_decay: 1e-1
dropout: 0.0
model: {class: dense}
task: {class: reionization, bands: all}
