# Only keys that every network has: a user's own may take no dropout.
lr: {log_uniform: [3e-4, 3e-2]}
batch_size: {choice: [32, 64, 128]}
weight_decay: {log_uniform: [1e-5, 1e-1]}
