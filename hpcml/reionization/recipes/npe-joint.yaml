# The posterior of the three neutral fractions given the three spectra, by sbi's affine flow.
data: reionization.zarr
epochs: 40
batch_size: 128
lr: 2e-3
weight_decay: 1e-1
dropout: 0.0
clip_norm: 5
model: {class: dense, width: 64, blocks: 2}
task: {class: reionization-posterior, bands: all, estimator: maf, layers: 4}
