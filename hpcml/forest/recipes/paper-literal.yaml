# The paper's own settings: kelvin, torch's initial weights and 10,000 epochs. `schedule=step` adds its optional StepLR.
data: forest.zarr
epochs: 10000
batch_size: 4000
optimizer: adam
lr: 1e-3
schedule: constant
decay_epochs: 1000
decay_factor: 0.9
weight_decay: 5e-4
dropout: 0.0
precision: float32
checkpoint_seconds: 300
model: {class: paper, start: torch}
task: {class: forest, patches: fixed, standardise: false}
