# The neutral fraction of a band from its 21-cm power spectrum, by a squeeze-and-excitation CNN.
data: reionization.zarr
epochs: 40
batch_size: 128
lr: 2e-3
weight_decay: 1e-2
dropout: 0.1
model: {class: se-cnn}
task: {class: reionization}
