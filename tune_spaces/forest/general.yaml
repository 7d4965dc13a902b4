lr: {log_uniform: [1e-3, 1e-2]}
batch_size: {choice: [16, 32, 64]}
dropout: {uniform: [0, 0.05]}
weight_decay: {log_uniform: [3e-3, 1e-1]}
