# One band's neutral fraction, by the paper's CNN that is told which band it is.
data: reionization.zarr
epochs: 20
batch_size: 128
lr: 2e-3
weight_decay: 1e-1
dropout: 0.1
model: {class: cnn}
task: {class: reionization, bands: labelled}
