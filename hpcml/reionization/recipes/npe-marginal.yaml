# The posterior of one band's neutral fraction and the galaxies' six parameters, by sbi's affine flow.
data: reionization.zarr
epochs: 20
batch_size: 256
lr: 2e-3
weight_decay: 1e-1
dropout: 0.0
clip_norm: 5
model: {class: dense, width: 64, blocks: 2}
task: {class: reionization-posterior, sources: true, estimator: maf, layers: 4}
