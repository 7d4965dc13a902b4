lr: {log_uniform: [5e-5, 1e-3]}
batch_size: {choice: [128, 256, 512]}
dropout: {uniform: [0, 0.3]}
weight_decay: {log_uniform: [1e-4, 3e-1]}
model.filter_rate: {log_uniform: [500, 10000]}
