# Several Slurm nodes with four GPUs each. Fill them with --workers, --seeds or a sweep's trials.
launcher: slurm
nodes: 2
gpus_per_node: 4
cpus_per_node: 32
mem: 128G
time: 12:00:00

# partition: gpu
# account: my-project

# The network that the nodes talk over. By default it is the one that their host names point to.
# interface: ib0
