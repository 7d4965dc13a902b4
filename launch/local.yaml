# This machine. It is what runs without --on.
launcher: local

# By default hpcml uses every CPU and GPU that the process may use.
# cpus_per_node: 8
# gpus_per_node: 0    # Train on the CPUs although there is a GPU.
