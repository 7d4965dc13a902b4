# All three neutral fractions from all three bands: the best point estimator here.
data: reionization.zarr
epochs: 54
batch_size: 128
lr: 6.7e-3
weight_decay: 3.9e-3
dropout: 0.0
model: {class: dense}
task: {class: reionization, bands: all, loss: huber}
