FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/stream-monitor \
    && /opt/stream-monitor/bin/pip install --no-cache-dir /source \
    && /opt/stream-monitor/bin/pip uninstall --yes pip setuptools

FROM python:3.11-slim
COPY --from=build /opt/stream-monitor /opt/stream-monitor
RUN useradd --system --uid 10001 monitor \
    && install --directory --owner monitor --mode 700 /data /state /cache
ENV PATH=/opt/stream-monitor/bin:$PATH NUMBA_CACHE_DIR=/cache MPLCONFIGDIR=/cache
USER 10001
WORKDIR /data
EXPOSE 9780
ENTRYPOINT ["stream-monitor"]
