# The published occlusion pipeline, with fewer epochs and generations.
entrypoint: python -m raycascade run occlusion-small
