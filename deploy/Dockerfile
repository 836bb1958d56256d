# Build from the repository's root: docker build -f deploy/Dockerfile -t attncompress .
# PyPI's torch brings its own CUDA libraries, so one image serves CPUs and NVIDIA GPUs.
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[attention,fleet]" \
    && useradd --create-home --uid 1000 attncompress \
    && install -d -o attncompress -m 700 /data

COPY deploy/serve.yaml /etc/attncompress/serve.yaml
USER attncompress
WORKDIR /data
# /data keeps the downloaded model, and the SQLite store unless ATTNCOMPRESS_STORE names a Redis.
ENV HF_HOME=/data/models XDG_DATA_HOME=/data RAY_USAGE_STATS_ENABLED=0
VOLUME /data
EXPOSE 8484

HEALTHCHECK --start-period=10m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8484); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# It refuses to start without ATTNCOMPRESS_TOKENS.
CMD ["attncompress", "serve", "--host", "0.0.0.0"]
