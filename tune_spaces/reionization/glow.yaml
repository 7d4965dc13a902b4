lr: {log_uniform: [3e-4, 1e-2]}
batch_size: {choice: [64, 128, 256]}
dropout: {uniform: [0, 0.3]}
weight_decay: {log_uniform: [1e-5, 1e-1]}
