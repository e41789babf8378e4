# One image for heads and workers, with or without a GPU. Build it from the repository's root:
#   docker build --file cluster/Dockerfile --tag REGISTRY/raycascade:TAG .
FROM python:3.14-slim-bookworm

# The cluster launcher copies files with rsync and reaches workers with ssh. Some KubeRay releases
# probe pods with wget. Debian withdraws superseded versions, so pins would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: the launcher runs login shells, which reset PATH.
# ray[default] serves the Jobs API, and boto3 lets the head start EC2 workers.
# pip has to compile pygame, pymunk and pybullet. The compiler leaves in the same layer.
ARG RAY_VERSION=2.61.0
# hadolint ignore=DL3008
RUN --mount=type=bind,target=/source,rw \
    apt-get update \
    && apt-get install --yes --no-install-recommends g++ libfreetype-dev libportmidi-dev \
        libsdl2-dev libsdl2-image-dev libsdl2-mixer-dev libsdl2-ttf-dev pkg-config \
    && pip install --no-cache-dir "/source[bullet]" "ray[default]==${RAY_VERSION}" "boto3>=1.35,<2" \
    && apt-get purge --yes --auto-remove g++ \
    && rm -rf /var/lib/apt/lists/*

# The launcher mounts the token at $HOME/.ray, readable only by the host's user, whose id is 1000.
# It takes HOME from the image's environment.
RUN useradd --create-home --uid 1000 --shell /bin/bash ray
USER 1000
ENV HOME=/home/ray
WORKDIR /home/ray
RUN mkdir .ray \
    && python -c "from raycascade.encoders.spec import load_weights; load_weights(None)"

# With statistics off, a head still reports that they are off, unless the URL is not one.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
# GKE mounts the GPU driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# No ENTRYPOINT: KubeRay and the launcher supply their own commands.
CMD ["raycascade", "--help"]
