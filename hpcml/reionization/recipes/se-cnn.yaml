# One band's neutral fraction, by the paper's squeeze-and-excitation CNN.
data: reionization.zarr
epochs: 18
batch_size: 128
lr: 4.4e-3
weight_decay: 3.8e-2
dropout: 0.1
model: {class: se-cnn}
task: {class: reionization}
