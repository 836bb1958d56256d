"""The live experiment: a real agent solves each task once per method, and the benchmark's own grader judges it."""
