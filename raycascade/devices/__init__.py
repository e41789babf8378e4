"""Computing on CPUs and GPUs so that results do not depend on batches or threads."""
