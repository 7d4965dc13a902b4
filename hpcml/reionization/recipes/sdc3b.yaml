# A posterior for real spectra with 100 to 1000 h of SKA-Low noise. It wants a store with sources=varied.
data: varied.zarr
epochs: 60
batch_size: 512
optimizer: muon
lr: 3e-3
weight_decay: 3e-1
dropout: 0.0
clip_norm: 5
model: {class: dense, width: 128}
task: {class: reionization-posterior, bands: all, noise: ska, estimator: mdn, layers: 6, hidden: 128}
