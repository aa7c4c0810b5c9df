# The controller and the CLI. From the repository's root:
#   docker build -f deploy/controller.Containerfile -t REGISTRY/onggi-controller:0.3.0 .
# Our code comes last, so that a change to it rebuilds only a small layer.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates python3 python3-venv \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

# A stage of its own, so that other edits to pyproject.toml do not install the libraries again.
FROM python AS requirements
COPY pyproject.toml /
RUN mkdir -p /project/code/onggi.dist-info && python3 -c 'import tomllib; \
project = tomllib.load(open("/pyproject.toml", "rb"))["project"]; \
extras = project["optional-dependencies"]; \
print(*project["dependencies"], *extras["kubernetes"], *extras["postgres"], *extras["s3"], \
      sep="\n", file=open("/project/requirements.txt", "w")); \
print("Metadata-Version: 2.1", "Name: onggi", "Version: " + project["version"], sep="\n", \
      file=open("/project/code/onggi.dist-info/METADATA", "w"))'

# The console's terminal. The build hook that downloads it needs libraries that the image does not.
FROM python AS xterm
RUN python3 -m venv /tools \
 && /tools/bin/pip install --no-cache-dir --no-compile certifi hatchling
ARG NPM_CONFIG_REGISTRY
ARG NODE_EXTRA_CA_CERTS
COPY common/onggi_common/npm.py /source/common/onggi_common/
COPY deploy/console /source/deploy/console/
RUN /tools/bin/python /source/deploy/console/hatch_build.py /out/onggi_xterm

FROM python
COPY --from=requirements /project /opt/onggi/
COPY constraints.txt /opt/onggi/
RUN python3 -m venv /opt/onggi \
 && cd /opt/onggi \
 && bin/pip install --no-cache-dir -c constraints.txt -r requirements.txt \
 && echo /opt/onggi/code >"$(echo lib/python3*/site-packages)/onggi.pth" \
 && printf '#!/opt/onggi/bin/python\nfrom onggi.main import main\nmain()\n' >/usr/local/bin/onggi \
 && chmod 755 /usr/local/bin/onggi \
 && useradd --uid 1000 --create-home --home-dir /var/lib/onggi onggi \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
ENV LANG=C.UTF-8 ONGGI_HOME=/var/lib/onggi/state
EXPOSE 7420
CMD ["/opt/onggi/bin/python", "-m", "onggi_controller", "serve", "--host", "0.0.0.0", "--port", "7420"]

COPY --from=xterm /out /opt/onggi/code/
COPY cli common controller workspace_schema /opt/onggi/code/
RUN /opt/onggi/bin/python -m compileall -q /opt/onggi/code && chmod -R a+rX /opt/onggi/code
USER 1000:1000
