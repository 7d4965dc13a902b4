# Regression or classification on any store, with a default network or your own.
data: data.zarr
epochs: 50
batch_size: 64
lr: 3e-3
weight_decay: 1e-2
dropout: 0.0
model: {class: mlp}
task: {class: supervised}
