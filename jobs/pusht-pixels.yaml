# The cascade whose Medium reads pixels.
entrypoint: python -m raycascade run pusht-pixels
