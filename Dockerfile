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
# The record, with the totals, and the name on MQTT outlast the container here.
VOLUME /data
WORKDIR /data
EXPOSE 8080
# The second try is for --http-cert. It sends no secret, so it need not check the certificate.
HEALTHCHECK --start-period=2m CMD for scheme in http https; do \
    python -c "import httpx2; httpx2.get('$scheme://127.0.0.1:8080/healthz', verify=False, trust_env=False).raise_for_status()" \
    2>/dev/null && exit 0; done; exit 1
ENTRYPOINT ["mote-edge"]
CMD ["serve", "--bundle", "/bundle", "--http", "0.0.0.0:8080"]
