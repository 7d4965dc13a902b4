lr: {log_uniform: [2e-4, 3e-3]}
batch_size: {choice: [128, 256, 512]}
dropout: {uniform: [0, 0.3]}
weight_decay: {log_uniform: [1e-7, 1e-4]}
