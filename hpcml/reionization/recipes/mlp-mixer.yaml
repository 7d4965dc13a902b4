# One band's neutral fraction, by the paper's MLP-Mixer.
data: reionization.zarr
epochs: 20
batch_size: 128
lr: 5e-3
weight_decay: 1e-1
dropout: 0.0
model: {class: mlp-mixer}
task: {class: reionization}
