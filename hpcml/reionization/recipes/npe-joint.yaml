# The posterior of the three neutral fractions given the three spectra, by sbi's affine flow.
data: reionization.zarr
epochs: 27
batch_size: 128
lr: 4.4e-3
weight_decay: 3.8e-2
dropout: 0.1
clip_norm: 5
model: {class: dense, width: 64, blocks: 2}
task: {class: reionization-posterior, bands: all, estimator: maf, layers: 4}
