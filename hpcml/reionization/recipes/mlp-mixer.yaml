# One band's neutral fraction, by the paper's MLP-Mixer.
data: reionization.zarr
epochs: 9
batch_size: 128
lr: 4.4e-3
weight_decay: 3.8e-2
dropout: 0.1
model: {class: mlp-mixer}
task: {class: reionization}
