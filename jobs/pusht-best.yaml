# The better PushT predictors.
entrypoint: python -m raycascade run pusht-best
