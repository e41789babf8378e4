# The better PushT predictors, without physics-only states.
entrypoint: python -m raycascade run pusht-direct
