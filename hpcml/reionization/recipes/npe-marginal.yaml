# The posterior of one band's neutral fraction and the galaxies' six parameters, by sbi's affine flow.
data: reionization.zarr
epochs: 9
batch_size: 128
lr: 2.8e-3
weight_decay: 8.9e-3
dropout: 0.0
clip_norm: 5
model: {class: dense, width: 64, blocks: 2}
task: {class: reionization-posterior, sources: true, estimator: maf, layers: 4}
