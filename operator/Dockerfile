# The controller and the gateway. Build it from the repository's root.
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir hatchling uv
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /source
COPY . .
# The README and the examples are left out of the context, so that a change to them rebuilds nothing.
RUN mkdir -p examples && touch README.md \
    && pip install --no-cache-dir --no-deps --no-build-isolation --no-compile --root /package . \
    && python3 -m compileall -q -j 0 -s /package -p / --invalidation-mode unchecked-hash /package/opt/venv/lib
RUN uv export --quiet --frozen --only-group operator-image --output-file /requirements.txt

FROM ${BASE}
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
COPY --from=build /requirements.txt /opt/
# The root file system is read-only, so all bytecode is made now. The public base ships none for the standard library.
RUN python3 -m venv /opt/venv && pip install --no-cache-dir --no-deps --no-compile --requirement /opt/requirements.txt \
    && /opt/venv/bin/python3 -m compileall -q -j 0 -f -x '/tests?/' --invalidation-mode unchecked-hash \
        /opt/venv/lib "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"
USER 65532:65532
ENTRYPOINT ["taskloom"]
COPY --from=build /package /
