# One band's neutral fraction, by the paper's small vision transformer.
data: reionization.zarr
epochs: 6
batch_size: 128
lr: 4.4e-3
weight_decay: 6.2e-3
dropout: 0.1
model: {class: mini-vit}
task: {class: reionization}
