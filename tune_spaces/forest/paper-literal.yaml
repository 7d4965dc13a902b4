lr: {log_uniform: [1e-3, 5e-2]}
batch_size: {choice: [3000, 3500, 4000]}
dropout: {uniform: [0, 0.3]}
weight_decay: {log_uniform: [5e-5, 5e-3]}
