# The paper's 25-million-parameter network on fixed patches, with inputs and targets standardised.
data: forest.zarr
epochs: 100
batch_size: 256
optimizer: adam
lr: 1e-3
weight_decay: 1e-5
dropout: 0.1
model: {class: paper}
task: {class: forest, patches: fixed}
