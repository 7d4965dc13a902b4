# A cheap queue whose jobs may be preempted: many small tasks, each of which saves and carries on.
launcher: slurm
partition: preempt    # Your site may call it scavenger or low, or use a qos.
array: 10
gpus_per_node: 1
cpus_per_node: 4
mem: 16G
time: 2:00:00
warning_seconds: 120  # How long before the time limit the job is told to save.
