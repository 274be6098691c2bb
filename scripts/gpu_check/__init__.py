"""The parts of scripts/gpu-check. Standard library only: a GPU machine may have nothing else."""
