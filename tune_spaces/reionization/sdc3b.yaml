lr: {log_uniform: [7e-4, 2e-2]}
batch_size: {choice: [256, 512]}
dropout: {choice: [0, 0.03, 0.1]}
weight_decay: {log_uniform: [3e-3, 1]}
