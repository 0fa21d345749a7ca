# vLLM for the CPU with one small model, from the folder that `dev/vllm build` fills.
ARG BASE=docker.io/library/python:3.14-slim-bookworm
FROM ${BASE}
# It was built for Debian's own Python.
RUN apt-get update -qq && apt-get install -qq --no-install-recommends libgomp1 libnuma1 python3 && rm -rf /var/lib/apt/lists \
 && printf '#!/bin/sh\nexec /usr/bin/python3 -m vllm.entrypoints.cli.main "$@"\n' >/usr/local/bin/vllm \
 && chmod +x /usr/local/bin/vllm
COPY . /opt/vllm
# The image has no C++ compiler for PyTorch to call.
ENV PYTHONPATH=/opt/vllm/vllm:/opt/vllm/lib TORCHDYNAMO_DISABLE=1 HF_HUB_OFFLINE=1
USER 65532
