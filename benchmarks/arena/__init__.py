"""The arena: drift on real data, judged by the accuracy that a deployed model lost."""
