"""The one closed loop, for every world and policy."""
