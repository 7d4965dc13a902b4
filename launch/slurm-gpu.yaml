# One GPU on Slurm. Members of an ensemble share it, and so do trials, one for each CPU.
launcher: slurm
gpus_per_node: 1
cpus_per_node: 8
mem: 32G
time: 4:00:00

# partition: gpu
# gpu_type: h100
# account: my-project
# setup:
#   - module load cuda
