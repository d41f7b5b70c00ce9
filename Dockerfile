FROM python:3.11.13-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY docs docs
COPY probes probes
COPY service service
RUN python -m venv /opt/specwatch && /opt/specwatch/bin/pip install --no-cache-dir .

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/specwatch /opt/specwatch
# A new named volume takes its owner from this directory.
RUN install -d -o 10001 -g 10001 /var/lib/specwatch
# The default data directory is $XDG_STATE_HOME/specwatch.
ENV PATH=/opt/specwatch/bin:$PATH XDG_STATE_HOME=/var/lib PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8147
ENTRYPOINT ["specwatch"]
CMD ["serve", "--host", "0.0.0.0"]
