# One band's neutral fraction, by the paper's small vision transformer.
data: reionization.zarr
epochs: 15
batch_size: 128
lr: 5e-3
weight_decay: 1e-1
dropout: 0.0
model: {class: mini-vit}
task: {class: reionization}
