# One network for any spectrum, trained on gas, patches and instruments that vary from example to example.
data: forest.zarr
epochs: 180
batch_size: 32
optimizer: muon
lr: 7e-3
weight_decay: 3e-2
dropout: 0.0
clip_norm: 1.0
model: {class: general}
task: {class: forest-general}
