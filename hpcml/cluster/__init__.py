"""Where work runs: this machine, a Ray cluster or Slurm. The only importer of Ray and submitit."""
