lr: {log_uniform: [2e-3, 2e-2]}
batch_size: {choice: [64, 128, 256]}
dropout: {uniform: [0, 0.05]}
weight_decay: {log_uniform: [1e-2, 2e-1]}
