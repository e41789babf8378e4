# The published occlusion pipeline at full size.
entrypoint: python -m raycascade run occlusion-paper
