lr: {log_uniform: [1e-3, 3e-2]}
model.channels: {choice: [8, 16, 32]}
