# The tracker, with the band down to the paddle.
entrypoint: python -m raycascade run occlusion-deep
