"""hpcml beside what a user would write instead. Run each as `python -m benchmarks.NAME`."""
