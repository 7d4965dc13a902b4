# One network for any spectrum, trained on gas, patches and instruments that vary from example to example.
data: forest.zarr
epochs: 220
batch_size: 128
optimizer: muon
lr: 1e-2
weight_decay: 6e-2
dropout: 0.0
clip_norm: 1.0
model: {class: general}
task: {class: forest-general}
