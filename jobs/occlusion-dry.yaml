# Every stage of the occlusion study, on little data.
entrypoint: python -m raycascade run occlusion-dry
