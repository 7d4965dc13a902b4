# One network for any spectrum, trained on gas, patches and instruments that vary from example to example.
data: forest.zarr
epochs: 250
batch_size: 32
lr: 5e-3
weight_decay: 2e-2
dropout: 0.0
clip_norm: 1.0
model: {class: general}
task: {class: forest-general}
