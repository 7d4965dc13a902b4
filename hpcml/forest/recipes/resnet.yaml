# A small periodic convolutional network that learns fast, with fresh patches in each epoch.
data: forest.zarr
epochs: 20
batch_size: 32
lr: 2e-2
weight_decay: 1e-2
dropout: 0.0
model: {class: resnet}
task: {class: forest, patches: fresh}
