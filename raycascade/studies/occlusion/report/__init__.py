"""What an occlusion study's report says and shows."""
