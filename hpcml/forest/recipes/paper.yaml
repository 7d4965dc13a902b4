# The paper's 25-million-parameter network on fixed patches, standardised and tuned to converge in 15 epochs.
data: forest.zarr
epochs: 15
batch_size: 256
lr: 4e-4
weight_decay: 0.0
dropout: 0.0
checkpoint_seconds: 300
model: {class: paper, start: lines, filter_rate: 3000}
task: {class: forest, patches: fixed, roll: true}
