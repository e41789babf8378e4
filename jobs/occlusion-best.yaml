# The tracker, with five seeds.
entrypoint: python -m raycascade run occlusion-best
