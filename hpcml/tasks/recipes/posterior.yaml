# Neural posterior estimation with sbi, on any store of data (x) and parameters (y).
data: data.zarr
epochs: 40
batch_size: 128
lr: 2e-3
weight_decay: 1e-2
dropout: 0.0
clip_norm: 5
model: {class: mlp, width: 64, depth: 2}
task: {class: posterior}
