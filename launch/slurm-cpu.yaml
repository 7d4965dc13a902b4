# One Slurm node with CPUs. Copy this to ./launch or ~/.config/hpcml/launch, and fill in your site's names.
launcher: slurm
cpus_per_node: 16
mem: 32G              # For each node.
time: 4:00:00         # For each stretch: the job saves and requeues until the work is done.

# partition: compute
# account: my-project
# qos: normal
# constraint: avx512

# Send ensemble members and simulation shards as a job array, with at most this many tasks at once.
# Small jobs start sooner; lower cpus_per_node to suit.
# array: 10

# Shell lines that run before hpcml does.
# setup:
#   - module load gcc

# Any other options of sbatch and srun.
# sbatch: {mail-type: END, exclusive: true}
# srun: [--cpu-bind=none]
