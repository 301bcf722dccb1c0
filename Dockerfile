# mote-edge on a CPU, with no torch. examples/compose.yaml runs it.
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/mote-edge \
    && /opt/mote-edge/bin/pip install --no-cache-dir "/source[cpu,http,mqtt,modbus,webhook,sign]"

FROM python:3.13-slim
COPY --from=build /opt/mote-edge /opt/mote-edge
RUN useradd --uid 1000 --create-home --home-dir /data mote
ENV PATH=/opt/mote-edge/bin:$PATH
USER 1000
WORKDIR /data
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz', timeout=5)"]
ENTRYPOINT ["mote-edge"]
CMD ["serve", "--bundle", "/bundle", "--http", "0.0.0.0:8080"]
