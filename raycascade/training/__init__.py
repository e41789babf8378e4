"""What every training shares: its loop, small networks and linear maps."""
