"""The parts of scripts/bench. They need only the standard library."""
