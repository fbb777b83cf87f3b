FROM python:3.14-slim

# The kernels are compiled here for any processor with AVX2, so that no container waits for them.
ENV NUMBA_CACHE_DIR=/opt/kernels \
    NUMBA_CPU_NAME=haswell \
    NUMBA_CPU_FEATURES=+avx2,+fma \
    MPLCONFIGDIR=/tmp/matplotlib \
    CASEKIN_DATA_DIR=/data \
    CASEKIN_LOG_FORMAT=json

COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY common /source/common
COPY services /source/services
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source \
    && useradd --uid 10001 --user-group casekin \
    && install -d -o casekin -g casekin -m 700 /data /opt/kernels

USER 10001
RUN casekin compile
VOLUME /data
EXPOSE 8400 8401 11112
ENTRYPOINT ["casekin"]
