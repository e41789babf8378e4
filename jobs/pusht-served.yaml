# The paper's networks, timed whole.
entrypoint: python -m raycascade run pusht-served
