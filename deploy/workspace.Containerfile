# What a workspace's pod runs: the fence, the sidekick, and the worker with the user's tools.
# From the repository's root:
#   docker build -f deploy/workspace.Containerfile -t REGISTRY/onggi-workspace:0.3.0 .
# Our code comes last, so that a change to it rebuilds only a small layer.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates python3 python3-venv \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

# Only the modules that download mise are copied, so that other edits do not download it again.
FROM python AS mise
ARG NPM_CONFIG_REGISTRY
ARG NODE_EXTRA_CA_CERTS
COPY common/onggi_common/mise.py common/onggi_common/npm.py /source/onggi_common/
COPY common/onggi_common/home/files.py /source/onggi_common/home/
RUN cd /source && python3 -m onggi_common.mise /out

FROM python
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      bash-completion bzip2 curl file g++ gcc git git-lfs iproute2 less libc6-dev make nano \
      ncurses-term netbase nftables openssh-client patch pkg-config procps python-is-python3 \
      python3-dev ripgrep rsync tmux unzip vim-tiny xz-utils zip zstd \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
 && useradd --uid 1000 --shell /bin/bash --create-home --skel /dev/null sandbox \
 && useradd --uid 1337 --shell /usr/sbin/nologin --home-dir /var/lib/sidekick sidekick \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +

COPY constraints.txt /opt/onggi/
RUN python3 -m venv /opt/onggi \
 && cd /opt/onggi \
 && bin/pip install --no-cache-dir -c constraints.txt \
      asyncssh cryptography dnspython h11 pyghostty uvloop zstandard \
 && echo /opt/onggi/code >"$(echo lib/python3*/site-packages)/onggi.pth"

COPY --from=mise /out /opt/onggi/

# Debian's own profile would reset PATH in a login shell, and with it the workspace's tools.
COPY --chmod=644 deploy/workspace-etc /etc/
ENV LANG=C.UTF-8 \
    PATH=/home/sandbox/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /home/sandbox
CMD ["/opt/onggi/bin/python", "-I", "-m", "onggi_worker.pod"]

COPY common sidekick worker workspace_schema /opt/onggi/code/
RUN /opt/onggi/bin/python -I -m compileall -q /opt/onggi/code && chmod -R a+rX /opt/onggi/code
USER 1000:1000
