# The closed-loop study.
entrypoint: python -m raycascade run pusht-loop
