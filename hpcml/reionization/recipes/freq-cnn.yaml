# One band's neutral fraction, by the paper's CNN that is told which band it is.
data: reionization.zarr
epochs: 9
batch_size: 128
lr: 4.4e-3
weight_decay: 6.2e-3
dropout: 0.1
model: {class: cnn}
task: {class: reionization, bands: labelled}
